// Matches receives to messages by sender and tag, as MPI does, on top of transports that deliver
// each sender's messages in order.
//
// A receive waits here until the next message from a suitable peer has its tag. If no waiting
// receive accepts that message, it is *unexpected*: it is received into a buffer of its own, so
// that later messages can pass it. Messages are taken only from peers for which a receive is
// waiting.
#pragma once

#include <tutti/runtime/p2p/transfer.h>

#include <list>

namespace tutti {

class TagMatcher {
 public:
  /// Adds a receive. It claims the oldest unexpected message that it accepts, or waits.
  void add(Transfer& receive);

  /// Returns the receives that have no message yet, in the order in which they were added.
  std::span<Transfer* const> waiting() const { return waiting_; }

  /// Returns the transfer that must receive the next message from `peer`. That is the oldest
  /// waiting receive that accepts the message, or else a new one for an unexpected message.
  Transfer& match(int peer, const MessageHeader& header);

  /// Calls `deliver(receive, message)` for each claimed message that has arrived in full, and frees
  /// the message. Returns whether there was any.
  template <class Deliver>
  bool deliver_claimed(Deliver deliver) {
    if (claims_ == 0) return false;
    const auto delivered = std::erase_if(unexpected_, [&](const Unexpected& message) {
      if (message.receive == nullptr || !message.transfer.is_complete) return false;
      deliver(*message.receive, message.transfer);
      --claims_;
      return true;
    });
    return delivered > 0;
  }

  /// Returns whether every receive that was added has been matched or delivered.
  bool is_idle() const { return waiting_.empty() && claims_ == 0; }

 private:
  struct Unexpected {
    Transfer transfer;
    std::shared_ptr<std::byte> buffer;
    Transfer* receive = nullptr;  // Set once a receive has claimed the message.
  };

  std::vector<Transfer*> waiting_;
  std::list<Unexpected> unexpected_;  // In the order of arrival.
  int claims_ = 0;
};

}  // namespace tutti
