// The round kernel of the nccl backend. It runs a rank's operations of one round, between two
// groups of NCCL sends and receives (see transport/rounds.h). Each block processes its own share of
// the iteration's elements, and no block waits for another.
#pragma once

#include <tutti/runtime/cuda/device/page_loader.h>
#include <tutti/runtime/cuda/device/reduce_copy.h>

namespace tutti::cuda {

/// Checks the call signature in the headers of the messages that have just arrived, and writes the
/// headers of the messages to be sent next. One thread calls this.
template <BlockPolicy Block>
TUTTI_DEVICE void process_headers(const RoundArgs& args, const DeviceLevel& level, Block& block) {
  const PlanPage& page = block.shared().page;
  Word& is_poisoned = args.counters->is_poisoned;
  const auto header_of = [&](int sync) -> Word& {
    return *reinterpret_cast<Word*>(args.staging + page.syncs[sync].value * args.plan.slot_bytes -
                                    message_header_bytes);
  };
  for (int sync = level.first_wait; sync < level.first_signal && is_poisoned == 0; ++sync) {
    if (header_of(sync) == args.signature) continue;
    is_poisoned = 1;
    // After an abort, a wrong header means only that the message never arrived, so do not report a
    // mismatch.
    if (block.load_relaxed(*args.errors.abort) == 0)
      block.store_relaxed(
          args.errors.ranks[args.rank].mismatch,
          WaitRecord{args.plan.id, WaitReason::entry, page.syncs[sync].peer}.pack());
    block.store_relaxed(*args.errors.abort, 1);
  }
  for (int sync = level.first_signal; sync < level.end_signal; ++sync)
    header_of(sync) = is_poisoned << 32 | args.signature;
}

template <BlockPolicy Block>
TUTTI_DEVICE void run_round(const RoundArgs& args, Block& block) {
  const DevicePlan& plan = args.plan;
  const std::int64_t stripe_offset = block.worker() * plan.stripe_elements;
  const Iteration stripe{args.iteration.offset + stripe_offset,
                         std::min(plan.stripe_elements, args.iteration.elements - stripe_offset),
                         args.iteration.is_remainder};
  const bool is_leader = block.worker() == 0 && block.thread_idx() == 0;
  const PlanPage& page = block.shared().page;
  TUTTI_NO_UNROLL
  for (int index = 0;; ++index) {
    fetch_page(block, plan, index);
    block.sync_threads();
    resolve_addresses(
        block, plan, stripe, args.type, [&](int) { return args.buffers; },
        [&](DeviceOperand slot, const DeviceOp& op, ElementRange) {
          return args.staging + slot.index * plan.slot_bytes +
                 stripe_offset * op.extent.chunks * size_of(args.type);
        });
    block.sync_threads();
    if (is_leader) process_headers(args, page.levels[0], block);
    ReduceCopy<Block, false>(block, args.type, args.op, args.accumulates_in_f32)
        .run_level(page.levels[0], plan.boxes);
    if (page.is_last) break;
    block.sync_threads();
  }
  if (!is_leader) return;
  RankStatus& status = args.errors.ranks[args.rank];
  block.store_relaxed(status.rounds, ++args.counters->rounds);
  block.store_relaxed(status.awaited, args.awaited);
}

}  // namespace tutti::cuda
