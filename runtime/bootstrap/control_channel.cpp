#include <tutti/runtime/bootstrap/control_channel.h>

#include <utility>

namespace tutti {

void ControlChannel::send(int peer, const std::shared_ptr<Message>& message) {
  auto request = transport_.send({peer, std::as_writable_bytes(std::span(message.get(), 1))},
                                 control_tag, message);
  if (!request->test()) sends_.push_back(std::move(request));
}

void ControlChannel::send_calls(int peer, Message::Kind kind) {
  send(peer, std::make_shared<Message>(Message{id_, kind, log_.recent()}));
}

void ControlChannel::query(int peer) {
  const std::scoped_lock lock(mutex_);
  answers_.erase(peer);
  send_calls(peer, Message::Kind::query);
}

std::optional<RecentCalls> ControlChannel::answer_of(int peer) {
  const std::scoped_lock lock(mutex_);
  const auto found = answers_.find(peer);
  return found == answers_.end() ? std::nullopt : std::optional(found->second);
}

void ControlChannel::broadcast_error(const std::exception_ptr& error) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(has_spread_error_, true)) return;
  const auto message =
      std::make_shared<Message>(Message{id_, Message::Kind::error, {}, PackedError(error)});
  // A peer that cannot be reached must not keep the error from the others.
  for (int peer = 0; peer < transport_.ranks(); ++peer)
    if (peer != transport_.rank()) capture_error([&] { send(peer, message); });
}

void ControlChannel::poll() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(sends_, [](const auto& request) { return request->test(); });
  for (;;) {
    if (!receive_) {
      const std::optional<int> peer = transport_.probe(control_tag);
      if (!peer) return;
      incoming_peer_ = *peer;
      receive_ = transport_.receive({*peer, std::as_writable_bytes(std::span(incoming_.get(), 1))},
                                    control_tag, incoming_);
    }
    if (!receive_->test()) return;
    receive_.reset();
    if (incoming_->id == id_) handle(incoming_peer_, *incoming_);
  }
}

void ControlChannel::handle(int peer, const Message& message) {
  if (message.kind == Message::Kind::error) {
    has_spread_error_ = true;
    message.error.throw_if_error();
  }
  if (const auto error = compare_calls(transport_.rank(), log_.recent(), peer, message.calls))
    throw UsageError(*error);
  answers_[peer] = message.calls;
  if (message.kind == Message::Kind::query) send_calls(peer, Message::Kind::answer);
}

}  // namespace tutti
