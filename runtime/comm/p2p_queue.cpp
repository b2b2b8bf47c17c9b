#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/comm/arguments.h>
#include <tutti/runtime/comm/p2p_queue.h>
#include <tutti/runtime/common/backoff.h>
#include <tutti/runtime/driver/nvtx.h>
#include <tutti/runtime/p2p/p2p_engine.h>

#include <algorithm>

namespace tutti {

void P2pQueue::make_transfers(std::span<const P2pOp> ops, std::vector<Transfer>& transfers) const {
  bootstrap_->throw_if_failed();
  bootstrap_->poll_occasionally();
  transfers.clear();
  for (const auto& [is_send, buffer, peer, tag, source] : ops) {
    check_message(bootstrap_->rank(), bootstrap_->ranks(), is_send, buffer, peer);
    const Transfer& transfer = transfers.emplace_back(
        Transfer{.peer = peer,
                 .is_send = is_send,
                 .data = static_cast<std::byte*>(const_cast<void*>(buffer.data)),
                 .header = {.count = buffer.count, .type = buffer.type, .tag = tag},
                 .source = is_send ? nullptr : source});
    context_.check_buffer(transfer.data, transfer.bytes());
  }
  if (ops.empty()) return;
  const auto& [is_send, buffer, peer, tag, source] = ops.back();
  if (source != nullptr) return;  // A CallRecord has no way to say "any rank".
  bootstrap_->log().add_p2p(
      {.kind =
           CallRecord::pack({.api_call = is_send ? ApiCall::send : ApiCall::recv, .root = peer}),
       .type = static_cast<std::uint64_t>(buffer.type),
       .count = buffer.count});
}

void P2pQueue::run(std::span<const P2pOp> ops) {
  const NvtxRange range(ops.size() != 1 ? "group"
                                        : name(ops[0].is_send ? ApiCall::send : ApiCall::recv));
  if (thread_ && !thread_->is_idle()) return submit(ops).wait();
  try {
    make_transfers(ops, blocking_transfers_);
    if (const StreamMarker marker = context_.mark_stream())
      for (const Backoff backoff; !marker();)
        if (backoff.pause()) bootstrap_->poll_peers();
    context_.engine(p2p_traffic).run(blocking_transfers_);
  } catch (...) {
    abort_and_throw(std::current_exception());
  }
}

AsyncRequest P2pQueue::submit(std::span<const P2pOp> ops) {
  const auto request = std::make_shared<AsyncRequest::State>(bootstrap_);
  try {
    bootstrap_->require_thread_safety();
    Group group{.transfers = {}, .marker = context_.mark_stream(), .request = request};
    make_transfers(ops, group.transfers);
    if (!thread_) thread_.emplace();
    const std::scoped_lock lock(mutex_);
    submitted_.push_back(std::move(group));
    has_submitted_ = true;
  } catch (...) {
    publish(std::current_exception());
    bootstrap_->throw_if_failed();
  }
  thread_->post([this] { drive(); });
  if (ShmBootstrap* local = bootstrap_->local()) local->notify(local->rank(), p2p_traffic);
  return AsyncRequest(request);
}

void P2pQueue::drive() {
  try {
    try {
      drive_until_done();
    } catch (...) {
      abort_and_throw(std::current_exception());
    }
  } catch (...) {
    posted_.splice(posted_.end(), waiting_);
    for (const Group& group : posted_) group.request->complete(std::current_exception());
    posted_.clear();
  }
}

void P2pQueue::drive_until_done() {
  const auto take_submitted = [&] {
    const std::scoped_lock lock(mutex_);
    waiting_.splice(waiting_.end(), submitted_);
    has_submitted_ = false;
  };
  const auto can_post = [&] {
    return !waiting_.empty() && (!waiting_.front().marker || waiting_.front().marker());
  };
  take_submitted();
  if (waiting_.empty()) return;  // An earlier job has run this job's group.
  const NvtxRange range("asynchronous sends and receives");
  context_.bind_thread();
  P2pEngine& engine = context_.engine(p2p_traffic);
  for (;;) {
    if (has_submitted_) take_submitted();
    while (can_post()) {
      bootstrap_->throw_if_failed();
      posted_.splice(posted_.end(), waiting_, waiting_.begin());
      engine.post(posted_.back().transfers);
    }
    std::erase_if(posted_, [](const Group& group) {
      const bool is_complete = std::ranges::all_of(group.transfers, &Transfer::is_complete);
      if (is_complete) group.request->complete(nullptr);
      return is_complete;
    });
    if (posted_.empty() && waiting_.empty()) return;
    engine.wait_for_progress([&] { return has_submitted_ || can_post(); },
                             /*is_interrupt_notified=*/waiting_.empty());
  }
}

void P2pQueue::publish(const std::exception_ptr& error) {
  bootstrap_->publish_error(error);
  context_.interrupt();
}

void P2pQueue::abort_and_throw(const std::exception_ptr& error) {
  publish(error);
  if (P2pEngine* engine = context_.existing_engine(p2p_traffic)) engine->cancel();
  bootstrap_->abort_comm(p2p_traffic);
  std::rethrow_exception(error);  // Not reached. See Communicator::Impl::abort_and_throw.
}

}  // namespace tutti
