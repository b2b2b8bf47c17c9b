#include <tutti/compiler/verify/wiring.h>
#include <tutti/runtime/comm/describe_wait.h>

#include <fmt/core.h>

namespace tutti {
namespace {

/// The rank's first step whose message has its other end on the peer, or `none`.
int first_step(const Wiring& wiring, int rank, int peer, int Wiring::Node::* other_end) {
  for (int block = wiring.first_blocks[rank]; block < wiring.first_blocks[rank + 1]; ++block)
    for (int step = wiring.blocks[block].first; step < wiring.blocks[block].end; ++step)
      if (const int other = wiring.nodes[step].*other_end;
          other != none && wiring.block_of(other).rank == peer)
        return step;
  return none;
}

}  // namespace

Diagnostic describe_wait(const VerifiedSchedule& schedule, WaitReason reason, int rank, int peer,
                         int step) {
  const Wiring& wiring = schedule.wiring();
  const auto at_step = [&](int node, const std::string& awaited) {
    return Diagnostic{.place = Place(schedule.schedule().file, wiring.step(node).line),
                      .message = wiring.describe(node) + " waits for " + awaited};
  };
  const int receive = step != none ? step : first_step(wiring, rank, peer, &Wiring::Node::sender);
  const int send = first_step(wiring, rank, peer, &Wiring::Node::receiver);
  const bool waits_for_reader =
      step == none && (reason == WaitReason::credit || reason == WaitReason::exit);
  if (send != none && (waits_for_reader || receive == none))
    return at_step(send, fmt::format("rank {} to take a message", peer));
  if (receive != none) return at_step(receive, fmt::format("a message from rank {}", peer));
  return {.message = fmt::format("rank {} waits for rank {} to make the same call", rank, peer)};
}

}  // namespace tutti
