// A block's two connections, as far as both protocols have them alike.
#pragma once

#include <tutti/runtime/cuda/waiter.h>

namespace tutti::cuda {

/// Tells a message from the one that had its slot before, and the calls of two ranks from each
/// other. The first of all has the number 0.
constexpr Word stamp(Word number, std::uint32_t signature) {
  return (number + 1) << 32 | signature;
}

template <BlockPolicy Block>
class Fifos {
 public:
  TUTTI_DEVICE Fifos(const Launch& launch, const Station& station, Block& block)
      : job_(launch.job),
        station_(station),
        block_(block),
        waiter_(launch, block),
        sent_(station.tallies[station.sibling].sent),
        taken_(station.tallies[station.sibling].taken) {}

  /// By one lane.
  TUTTI_DEVICE bool await_slot(const Step& step) const {
    const Link& out = station_.out;
    const Word depth = job_.dimensions.fifo_depth;
    return sent_ < depth ||
           waiter_.until(
               Wait::slot, step.number, out.peer,
               [&] { return block_.load_acquire(out.credit->taken, out.scope) > sent_ - depth; });
  }

  /// By all lanes, once the step is over.
  TUTTI_DEVICE void count(StepType type) {
    sent_ += sends(type) ? 1 : 0;
    taken_ += receives(type) ? 1 : 0;
  }

  /// By one lane, as the launch ends.
  TUTTI_DEVICE void save(Tally& tally) const {
    tally.sent = sent_;
    tally.taken = taken_;
  }

 protected:
  TUTTI_DEVICE int place(Word message) const {
    return static_cast<int>(message) & (job_.dimensions.fifo_depth - 1);
  }
  TUTTI_DEVICE std::byte* slot(const Link& link, Word message) const {
    return link.slots + place(message) * link.slot_bytes;
  }
  TUTTI_DEVICE Word& stamp_of(const Link& link, Word message) const {
    return link.inbox->stamps[place(message)];
  }

  template <class Load>
  TUTTI_DEVICE bool await_stamp(const Step& step, Load load) const {
    const Word expected = stamp(taken_, job_.signature());
    Word found = 0;
    const auto has_come = [&] {
      found = load(stamp_of(station_.in, taken_));
      return found >> 32 == expected >> 32;
    };
    return waiter_.until(Wait::message, step.number, station_.in.peer, has_come) &&
           (found == expected || waiter_.refuse(step.number));
  }

  const Job& job_;
  const Station& station_;
  Block& block_;
  const Waiter<Block> waiter_;
  Word sent_;
  Word taken_;
};

}  // namespace tutti::cuda
