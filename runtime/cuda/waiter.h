// The one place where a lane spins.
#pragma once

#include <tutti/runtime/common/element.h>
#include <tutti/runtime/cuda/block.h>

namespace tutti::cuda {

/// A fault ends the kernel by way of the alarm, since a trap would ruin the whole context.
template <BlockPolicy Block>
class Waiter {
 public:
  TUTTI_DEVICE Waiter(const Launch& launch, Block& block) : launch_(launch), block_(block) {}

  /// False if the deadline passes first, or anyone has aborted. `peer` is `none` for the own rank.
  template <class Test>
  TUTTI_DEVICE bool until(Wait wait, int command, int peer, Test has_come) const {
    std::uint64_t deadline = 0;
    for (unsigned spins = 1; !has_come(); ++spins) {
      block_.relax();
      if (spins % Block::spins_per_check != 0) continue;
      const std::uint64_t now = block_.nanoseconds();
      if (deadline == 0) deadline = now + launch_.timeout_nanoseconds;
      if (now > deadline || block_.load_relaxed(alarm().abort) != 0)
        return give_up(peer == none ? alarm().own_stall : launch_.stalls[peer], wait, command);
    }
    return true;
  }

  /// That step's message belongs to another call.
  TUTTI_DEVICE bool refuse(int command) const {
    return give_up(alarm().mismatch, Wait::message, command);
  }

 private:
  TUTTI_DEVICE Alarm& alarm() const { return *launch_.job.alarm; }

  /// Lanes may race to fill the record, and any of theirs is true. A later launch leaves it alone.
  TUTTI_DEVICE bool give_up(Word& record, Wait wait, int command) const {
    if (block_.load_relaxed(record) == 0)
      block_.store_relaxed(record, Stall{launch_.job.plan, command, wait}.pack());
    block_.store_relaxed(alarm().abort, 1);
    return false;
  }

  const Launch& launch_;
  Block& block_;
};

}  // namespace tutti::cuda
