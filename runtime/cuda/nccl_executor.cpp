#include <tutti/runtime/common/staging.h>
#include <tutti/runtime/cuda/nccl_executor.h>

#include <algorithm>

namespace tutti::cuda {
namespace {

/// Returns how many bytes of each chunk one iteration should process. `options.slice_bytes` is the
/// amount for one thread block, but an iteration here covers the whole grid. So the result is the
/// amount for 32 blocks, with at most 64 KiB for each.
std::int64_t preferred_slice_bytes(const CommunicatorOptions& options) {
  return 32 * std::min<std::int64_t>(options.slice_bytes.value_or(INT64_MAX), 64 << 10);
}

/// Returns the packed WaitRecord to report if the round's messages time out, or 0 if the round has
/// none. NCCL does not say which message is late, so the record names the first receive, or else
/// the first send.
Word pack_awaited_message(const Round& round, int plan_id) {
  if (!round.has_messages()) return 0;
  const BlockedWait& wait = (round.receives.empty() ? round.sends : round.receives).front().wait;
  return WaitRecord{plan_id, wait.reason, wait.peer, wait.position}.pack();
}

}  // namespace

NcclExecutor::NcclExecutor(NcclConnection& connection,
                           const std::shared_ptr<const LoadedPlan>& plan)
    : connection_(connection),
      local_(connection.local()),
      rounds_(make_rounds(*plan, local_.bootstrap.rank(),
                          std::bind_front(&NcclConnection::is_mapped, &connection))),
      slice_bytes_(fit_slice(preferred_slice_bytes(local_.options),
                             NcclConnection::staging_bytes(local_.options),
                             std::max<std::int64_t>(plan->summary().max_round_chunks,
                                                    plan->summary().max_op_chunks))) {
  for (const Round& round : rounds_) {
    std::ranges::copy(round.signals, std::back_inserter(mapped_receivers_));
    std::ranges::copy(round.waits, std::back_inserter(mapped_senders_));
  }
  const EncodedPages pages =
      encode_rounds(*plan, rounds_, std::bind_front(&NcclConnection::pool_index, &connection));
  first_pages_ = pages.first_pages;
  tables_ = local_.upload_plan(plan, pages);
  connection.connect_peers(rounds_);
}

void NcclExecutor::run(const CallArgs& call) {
  if (local_.stream().handle == cudaStreamPerThread)
    throw UsageError(
        "NCCL launches from a thread of its own, so it cannot use cudaStreamPerThread");
  local_.check_buffers(call);
  const bool is_capturing = local_.gpu.is_capturing(local_.stream().handle);
  if (is_capturing) tables_->is_captured = true;

  RoundArgs args{.plan = tables_->device,
                 .buffers = call.buffers,
                 .type = call.type,
                 .op = call.op,
                 .accumulates_in_f32 = call.accumulates_in_f32,
                 .rank = local_.bootstrap.rank(),
                 .signature = static_cast<std::uint32_t>(call.signature()),
                 .staging = connection_.staging(),
                 .counters = connection_.counters(),
                 .peers = connection_.peers(),
                 .errors = local_.monitor->flags()};
  args.plan.geometry = tables_->plan->geometry(call);
  connection_.thread_barrier();
  local_.queue->add(local_.stream(), is_capturing, [&] {
    const Iterations iterations(args.plan.geometry, slice_bytes_ / size_of(call.type));
    for (std::int64_t number = 0; iterations.contains(number); ++number) {
      args.iteration = iterations[number];
      queue_iteration(args);
    }
  });
  connection_.thread_barrier();
}

void NcclExecutor::queue_iteration(RoundArgs& args) const {
  constexpr std::int64_t min_stripe_bytes = 2048;
  const std::int64_t bytes = args.iteration.elements * size_of(args.type);
  const std::int64_t stripe_bytes =
      round_up(ceil_div(bytes, local_.options.max_blocks), min_stripe_bytes);
  args.plan.slot_bytes = round_up(bytes, vector_bytes);
  args.plan.stripe_elements = stripe_bytes / size_of(args.type);
  const LaunchConfig config{.blocks_x = static_cast<int>(ceil_div(bytes, stripe_bytes)),
                            .threads = max_threads};
  queue_sync(args, slots_free, mapped_senders_, mapped_receivers_);
  for (int index = 0; const Round& round : rounds_) {
    args.plan.pages =
        tables_->device.pages + std::int64_t{first_pages_[index++]} * args.plan.page_bytes;
    args.awaited = pack_awaited_message(round, args.plan.id);
    local_.gpu.launch(kernel_address(Kernel::round), config, &args, local_.stream().handle);
    queue_sync(args, slots_written, round.signals, round.waits);
    if (round.has_messages()) queue_messages(args, round);
  }
}

void NcclExecutor::queue_sync(const RoundArgs& round, RoundSignal signal,
                              std::span<const int> signals, std::span<const int> waits) const {
  if (signals.empty() && waits.empty()) return;
  RoundSyncArgs args{.signal = signal,
                     .local_rank = connection_.pool_index(round.rank),
                     .plan_id = round.plan.id,
                     .signature = round.signature,
                     .peers = round.peers,
                     .errors = round.errors,
                     .timeout_nanoseconds = local_.timeout_nanoseconds()};
  for (const int peer : signals) args.signals[connection_.pool_index(peer)] = true;
  for (const int peer : waits) args.waits[connection_.pool_index(peer)] = true;
  local_.gpu.launch(kernel_address(Kernel::round_sync), {.threads = min_threads}, &args,
                    local_.stream().handle);
}

void NcclExecutor::queue_messages(const RoundArgs& args, const Round& round) const {
  const auto bytes_of = [&](const MessageDesc& message) {
    std::byte* data = args.staging + message.offset * args.plan.slot_bytes;
    return std::span(
        data - message_header_bytes,
        data + message.bytes(args.plan.geometry, args.iteration, args.type, args.plan.slot_bytes));
  };
  const auto post = [&](nccl::Handle handle) {
    for (const MessageDesc& message : round.sends)
      nccl::send(handle, bytes_of(message), message.peer, local_.stream().handle);
    for (const MessageDesc& message : round.receives)
      nccl::receive(handle, bytes_of(message), message.peer, local_.stream().handle);
  };
  connection_.comm().group(std::cref(post));
}

}  // namespace tutti::cuda
