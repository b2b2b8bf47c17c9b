#include <tutti/runtime/memory/heap.h>
#include <tutti/runtime/p2p/tag_matcher.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

bool accepts(const Transfer& receive, int peer, int tag) {
  return receive.header.tag == tag && (receive.source != nullptr || receive.peer == peer);
}

void set_source(Transfer& receive, int peer) {
  receive.peer = peer;
  if (receive.source != nullptr) *std::exchange(receive.source, nullptr) = peer;
}

}  // namespace

void TagMatcher::add(Transfer& receive) {
  for (Unexpected& message : unexpected_)
    if (message.receive == nullptr &&
        accepts(receive, message.transfer.peer, message.transfer.header.tag)) {
      set_source(receive, message.transfer.peer);
      message.receive = &receive;
      ++claims_;
      return;
    }
  waiting_.push_back(&receive);
}

Transfer& TagMatcher::match(int peer, const MessageHeader& header) {
  const auto found = std::ranges::find_if(
      waiting_, [&](const Transfer* receive) { return accepts(*receive, peer, header.tag); });
  if (found != waiting_.end()) {
    Transfer& receive = **found;
    waiting_.erase(found);
    set_source(receive, peer);
    return receive;
  }
  Transfer transfer{.peer = peer, .header = header};
  std::shared_ptr<std::byte> buffer = allocate_buffer(transfer.bytes());
  transfer.data = buffer.get();
  return unexpected_.emplace_back(Unexpected{transfer, std::move(buffer)}).transfer;
}

}  // namespace tutti
