// The interpreter on a GPU: a thread block for each block of the schedule and each stripe, for all
// the ranks that the GPU has. block.h has the policy that it is written against.
#pragma once

#include <tutti/runtime/cuda/low_latency.h>
#include <tutti/runtime/cuda/simple.h>

namespace tutti::cuda {

template <BlockPolicy Block, class Protocol>
class Interpreter {
 public:
  TUTTI_DEVICE Interpreter(const Launch& launch, Block& block)
      : launch_(launch),
        block_(block),
        station_(fetch_station(launch, block)),
        protocol_(launch, station_, block),
        mover_(block.lane(), block.lanes(), launch.job.call.type, launch.job.call.op),
        epoch_(tally().epoch) {}

  TUTTI_DEVICE void run() {
    const Job& job = launch_.job;
    const Call call = launch_.call_of(station_.seat);
    Pass pass(job.dimensions, job.boxes, station_.rank, call, station_.workspace);
    // The blocks of a rank meet only over its workspace. Otherwise each goes on at its own pace.
    bool is_workspace_busy = false;
    for (pass.advance(station_.stripe); pass.exists(); pass.advance(job.stripes)) {
      if (is_workspace_busy && !meet_siblings()) return;
      if (!run(pass)) return;
      is_workspace_busy = pass.staged() || station_.rank.scratch_chunks > 0;
    }
    // Every lane has read the tally by now.
    if (!block_.all(true) || block_.lane() != 0) return;
    protocol_.save(tally());
    tally().epoch = epoch_;
    ++tally().launches;
  }

 private:
  static constexpr int position_bits = 25;  // holds the most steps that a block can have

  TUTTI_DEVICE static const Station& fetch_station(const Launch& launch, Block& block) {
    const auto* from = reinterpret_cast<const std::byte*>(launch.stations + block.index());
    auto* to = reinterpret_cast<std::byte*>(&block.desk().station);
    for (unsigned at = block.lane(); at < sizeof(Station); at += block.lanes()) to[at] = from[at];
    block.all(true);
    return block.desk().station;
  }

  TUTTI_DEVICE Tally& tally() const { return station_.tallies[station_.sibling]; }

  TUTTI_DEVICE Word progress(int steps) const { return epoch_ << position_bits | steps; }

  /// This and what follows is false, on every lane, if any gave up waiting.
  TUTTI_DEVICE bool run(const Pass& pass) {
    ++epoch_;
    if (pass.staged()) {
      pass.stage_input(mover_, station_.sibling, station_.siblings);
      if (!meet_siblings()) return false;
    }
    for (int step = station_.first_step; step < station_.end_step; ++step)
      if (!execute(pass, launch_.steps[step], step - station_.first_step)) return false;
    if (!pass.needs_finish()) return true;
    if (!meet_siblings()) return false;
    pass.finish(mover_, launch_.job.contributions, station_.sibling, station_.siblings);
    return true;
  }

  TUTTI_DEVICE bool execute(const Pass& pass, const Step step, int position) {
    // The last lane seldom has anything to wait for.
    if (block_.lane() == block_.lanes() - 1) protocol_.prepare(pass, step);
    if (!block_.all(await_turn(step))) return false;
    const StepType type = step.command.type;
    const bool has_moved = type == StepType::nop || protocol_.move(pass, step, mover_);
    if (!block_.all(has_moved)) return false;
    if (block_.lane() == 0) {
      protocol_.publish(type);
      if (step.command.signals)
        block_.store_release(tally().progress, progress(position + 1), Scope::gpu);
    }
    protocol_.count(type);
    return true;
  }

  /// The lanes share the waits of a step, and poll them side by side.
  TUTTI_DEVICE bool await_turn(const Step& step) const {
    bool is_ready = true;
    for (int wait = block_.lane(); is_ready && wait < 2 + step.prerequisites;
         wait += block_.lanes()) {
      if (wait == 0) {
        is_ready = !receives(step.command.type) || protocol_.await_message(step);
      } else if (wait == 1) {
        is_ready = !sends(step.command.type) || protocol_.await_room(step);
      } else {
        const Prerequisite due = launch_.prerequisites[step.first_prerequisite + wait - 2];
        is_ready = Waiter(launch_, block_).until(Wait::dependency, step.number, none, [&] {
          return block_.load_acquire(progress_of(due.sibling), Scope::gpu) >= progress(due.steps);
        });
      }
    }
    return is_ready;
  }

  /// A barrier for the blocks of the rank in this stripe.
  TUTTI_DEVICE bool meet_siblings() {
    ++epoch_;
    bool has_met = block_.all(true);
    if (station_.siblings == 1) return has_met;
    if (block_.lane() == 0) block_.store_release(tally().progress, progress(0), Scope::gpu);
    for (int other = block_.lane(); has_met && other < station_.siblings; other += block_.lanes())
      has_met = Waiter(launch_, block_).until(Wait::other_blocks, none, none, [&] {
        return block_.load_acquire(progress_of(other), Scope::gpu) >= progress(0);
      });
    return block_.all(has_met);
  }

  TUTTI_DEVICE Word& progress_of(int sibling) const { return station_.tallies[sibling].progress; }

  const Launch& launch_;
  Block& block_;
  const Station& station_;
  Protocol protocol_;
  const Mover mover_;
  Word epoch_;  // each pass and each meeting starts one
};

template <template <class> class Protocol, BlockPolicy Block>
TUTTI_DEVICE void interpret(const Launch& launch, Block& block) {
  Interpreter<Block, Protocol<Block>>(launch, block).run();
}

/// Writes to the far end of each connection, for the host to look at. Peer access can be granted
/// and still not work, as behind some IOMMUs.
template <BlockPolicy Block>
TUTTI_DEVICE void probe(const Launch& launch, Block& block) {
  const Station& station = launch.stations[block.index()];
  if (block.lane() != 0) return;
  if (station.out.peer != none) block.store_relaxed(station.out.inbox->probe, 1);
  if (station.in.peer != none) block.store_relaxed(station.in.credit->probe, 1);
}

}  // namespace tutti::cuda
