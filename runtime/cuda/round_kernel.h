// A rank's steps of one round, between two groups of NCCL's sends and receives. Each block has a
// pass of its own, and does every step on that, so no block waits for another.
#pragma once

#include <tutti/runtime/cuda/block.h>
#include <tutti/runtime/cuda/mover.h>
#include <tutti/runtime/pass.h>

namespace tutti::cuda {

/// By one lane. NCCL has no tags, so a piece starts with its call's signature.
template <BlockPolicy Block>
TUTTI_DEVICE void sign(const RoundLaunch& launch, const RoundStep& step, Block& block) {
  const Job& job = launch.job;
  const auto header = [&](Berth berth) -> Word& {
    return *reinterpret_cast<Word*>(launch.staging.piece(berth, step.command.count, block.index()));
  };
  Word& is_spoilt = launch.tallies[block.index()].is_spoilt;
  if (receives(step.command.type) && header(step.received) != job.signature() && is_spoilt == 0) {
    is_spoilt = 1;
    // After an abort, it is only a message that never came.
    if (block.load_relaxed(job.alarm->abort) == 0)
      block.store_relaxed(job.alarm->mismatch, Stall{job.plan, step.number, Wait::message}.pack());
    block.store_relaxed(job.alarm->abort, 1);
  }
  if (sends(step.command.type)) header(step.sent) = is_spoilt << 32 | job.signature();
}

template <BlockPolicy Block>
TUTTI_DEVICE void run_round(const RoundLaunch& launch, Block& block) {
  const Job& job = launch.job;
  const int stripe = block.index();
  Pass pass(job.dimensions, job.boxes, launch.rank, job.call,
            launch.workspace + stripe * launch.workspace_bytes, launch.offset);
  pass.advance(stripe);
  const Mover mover(block.lane(), block.lanes(), job.call.type, job.call.op);
  if (launch.is_first && pass.staged()) pass.stage_input(mover, 0, 1);

  for (int number = 0; number < launch.step_count; ++number) {
    const RoundStep step = launch.steps[number];
    const Command& command = step.command;
    if (pass.bytes(command) == 0) continue;
    const auto chunks_at = [&](Berth berth) {
      return pass.side_by_side(launch.staging.piece(berth, command.count, stripe) +
                               Staging::header_bytes);
    };
    block.all(true);
    if (block.lane() == 0) {
      sign(launch, step, block);
      block.desk().flow = pass.flow(command, chunks_at(step.received), chunks_at(step.sent));
    }
    block.all(true);
    pass.for_each_transfer(block.desk().flow,
                           [&](const Transfer& transfer) { mover.move(transfer); });
  }

  if (launch.is_last && pass.needs_finish()) {
    block.all(true);
    pass.finish(mover, job.contributions, 0, 1);
  }
  if (stripe != 0 || block.lane() != 0) return;
  block.store_relaxed(job.alarm->rounds, ++launch.tallies->rounds);
  block.store_relaxed(job.alarm->awaited, launch.awaited);
}

}  // namespace tutti::cuda
