// The interpreter on a GPU: one thread block for each block of the schedule, for all ranks.
//
// It is written against a Block policy, so that the tests can run this same source with a thread
// for each lane, under ThreadSanitizer. A Block has:
//
//   int index(), lane(), lanes()
//   void barrier()                    All its lanes meet, and see each other's writes.
//   bool all(bool)                    The same, and tells whether every lane passed true.
//   Word load_acquire(Word&)
//   void store_release(Word&, Word)
//   bool aborted(Word&), void abort(Word&)   On a word that the host sees too.
//   std::uint64_t nanoseconds()
//   void relax()                      Called in every spin.
//
// Publishing is: data stores, barrier, one lane's release. Consuming is: one lane's acquire,
// barrier, data loads. Credits go likewise. Each word has one writer.
#pragma once

#include <tutti/runtime/cuda/launch.h>
#include <tutti/runtime/cuda/mover.h>
#include <tutti/runtime/pass.h>

namespace tutti::cuda {

template <class Block>
class Interpreter {
 public:
  TUTTI_DEVICE Interpreter(const Launch& launch, Block& block)
      : launch_(launch),
        block_(block),
        entry_(launch.blocks[block.index()]),
        rank_(launch.ranks[entry_.rank]),
        call_(launch.calls[entry_.rank]),
        mover_(block, call_.type, call_.op),
        epoch_(state().progress >> position_bits),
        sent_(entry_.outgoing == none ? 0 : launch.fifos[entry_.outgoing].sent),
        taken_(entry_.incoming == none ? 0 : launch.fifos[entry_.incoming].taken) {}

  TUTTI_DEVICE void run() {
    const int share = block_.index() - rank_.first_block;
    const int shares = rank_.end_block - rank_.first_block;
    for (Pass pass(launch_.dimensions, launch_.boxes, rank_, call_, launch_.workspace);
         pass.exists(); pass.advance()) {
      if (pass.staged()) {
        pass.stage_input(mover_, share, shares);
        if (!meet_rank()) return;
      }
      for (int command = entry_.first; command < entry_.end; ++command)
        if (!execute(pass, command)) return;
      // The next pass has the same scratch, and the same stage.
      if (!meet_rank()) return;
      if (pass.needs_finish()) pass.finish(mover_, launch_.contributions, share, shares);
      if (pass.staged() && !meet_rank()) return;
    }
  }

 private:
  static constexpr int position_bits = 25;  // holds the most steps that a block can have

  TUTTI_DEVICE BlockState& state() const { return launch_.states[block_.index()]; }

  TUTTI_DEVICE Word progress(int steps_done) const { return epoch_ << position_bits | steps_done; }

  /// False, on every lane, if it gave up waiting.
  TUTTI_DEVICE bool execute(const Pass& pass, int number) {
    const Command command = launch_.commands[number];
    const StepType type = command.type;
    if (!block_.all(block_.lane() != 0 || await_turn(command, number))) return false;
    if (type == StepType::nop) return true;

    const Range received = receives(type) ? slot(pass, entry_.incoming, taken_++) : Range{};
    const Range sent = sends(type) ? slot(pass, entry_.outgoing, sent_++) : Range{};
    pass.for_each_transfer(command, received, sent,
                           [&](const Transfer& transfer) { mover_.move(transfer); });

    block_.barrier();
    if (block_.lane() != 0) return true;
    if (sends(type)) block_.store_release(launch_.fifos[entry_.outgoing].sent, sent_);
    if (receives(type)) block_.store_release(launch_.fifos[entry_.incoming].taken, taken_);
    if (command.signals)
      block_.store_release(state().progress, progress(number - entry_.first + 1));
    return true;
  }

  TUTTI_DEVICE Range slot(const Pass& pass, int connection, Word message) const {
    const ConnectionEntry& entry = launch_.connections[connection];
    const auto place = static_cast<int>(message & (launch_.dimensions.fifo_depth - 1));
    return pass.workspace(entry.slots_at + place * entry.slot_bytes);
  }

  TUTTI_DEVICE bool await_turn(const Command& command, int number) {
    if (command.after != none) {
      const int steps_done = command.after - launch_.blocks[command.after_block].first + 1;
      if (!await(launch_.states[command.after_block].progress, progress(steps_done),
                 Wait::dependency, number))
        return false;
    }
    if (receives(command.type) &&
        !await(launch_.fifos[entry_.incoming].sent, taken_ + 1, Wait::message, number))
      return false;
    const Word depth = launch_.dimensions.fifo_depth;
    return !sends(command.type) || sent_ < depth ||
           await(launch_.fifos[entry_.outgoing].taken, sent_ + 1 - depth, Wait::slot, number);
  }

  /// A barrier for all blocks of the rank. It starts a new epoch.
  TUTTI_DEVICE bool meet_rank() {
    ++epoch_;
    block_.barrier();
    if (block_.lane() == 0) block_.store_release(state().progress, progress(0));
    bool met = true;
    for (int other = rank_.first_block + block_.lane(); met && other < rank_.end_block;
         other += block_.lanes())
      met = await(launch_.states[other].progress, progress(0), Wait::other_blocks, none);
    return block_.all(met);
  }

  TUTTI_DEVICE bool await(Word& word, Word goal, Wait wait, int command) {
    constexpr unsigned spins_per_check = 1024;  // the abort word is across the bus
    std::uint64_t deadline = 0;
    for (unsigned spins = 1; block_.load_acquire(word) < goal; ++spins) {
      block_.relax();
      if (spins % spins_per_check != 0) continue;
      if (deadline == 0) deadline = block_.nanoseconds() + launch_.timeout_nanoseconds;
      if (block_.nanoseconds() > deadline) block_.abort(*launch_.abort);
      if (!block_.aborted(*launch_.abort)) continue;
      if (command != none) state().stall = {.wait = wait, .command = command};
      return false;
    }
    return true;
  }

  const Launch& launch_;
  Block& block_;
  const BlockEntry entry_;
  const RankEntry& rank_;
  const Call& call_;
  const Mover<Block> mover_;
  // These live in device memory between launches, so that a launch needs no argument that changes.
  Word epoch_;
  Word sent_;
  Word taken_;
};

template <class Block>
TUTTI_DEVICE void interpret(const Launch& launch, Block& block) {
  Interpreter<Block>(launch, block).run();
}

}  // namespace tutti::cuda
