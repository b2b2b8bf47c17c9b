// The kernels of the nccl backend. The round kernel runs a rank's operations of one round, between
// two groups of NCCL sends and receives (see transport/rounds.h). Each block processes its own
// share of the iteration's elements, and no block waits for another.
//
// Ranks on one host may map each other's pools. Their round kernels then store straight to the
// peers' slots, and the sync kernel, a single block, orders those stores:
// - Before an iteration, a rank signals `slots_free` to the ranks that store to it, and waits for
//   that signal from the ranks that it stores to. All its earlier kernels have finished by then.
// - After a round, a rank signals `slots_written` to the ranks that it has stored to, and waits for
//   that signal from the ranks that store to it in the round.
// A signal is a release store to a word of RoundCounters::flags, which the peer polls with acquire
// loads. The two signals of a pair alternate from one iteration to the next, so no flag is
// overwritten by another call's before it has been read.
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
          return args.peers[slot.rank].staging() + slot.index * plan.slot_bytes +
                 stripe_offset * op.extent.chunks * size_of(args.type);
        });
    block.sync_threads();
    if (is_leader) process_headers(args, page.levels[0], block);
    if (args.counters->has_lost_sync == 0)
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

/// Waits for the signal of local rank `peer`. Records the failure and returns false on a timeout,
/// an abort or a mismatched call.
template <BlockPolicy Block>
TUTTI_DEVICE bool wait_for_round_signal(const RoundSyncArgs& args, int peer, Block& block) {
  const RoundPeer own = args.peers[args.local_rank];
  RankStatus& status = args.errors.ranks[own.rank];
  const auto fail = [&](Word& record) {
    const WaitReason reason = args.signal == slots_free ? WaitReason::credit : WaitReason::entry;
    block.store_relaxed(record, WaitRecord{args.plan_id, reason, args.peers[peer].rank}.pack());
    block.store_relaxed(*args.errors.abort, 1);
    return false;
  };
  const std::uint32_t expected = ++own.counters->received[args.signal][peer];
  const std::uint64_t deadline = block.nanoseconds() + args.timeout_nanoseconds;
  for (unsigned polls = 1;; ++polls, block.relax()) {
    const Word flag = block.load_acquire(own.counters->flags[args.signal][peer]);
    // The counters wrap around, so compare their difference.
    if (static_cast<std::int32_t>(static_cast<std::uint32_t>(flag) - expected) >= 0)
      return flag >> 32 == args.signature || fail(status.mismatch);
    if (polls % Block::polls_per_check == 0 &&
        (block.nanoseconds() > deadline || block.load_relaxed(*args.errors.abort) != 0))
      return fail(status.blocked);
  }
}

template <BlockPolicy Block>
TUTTI_DEVICE void run_round_sync(const RoundSyncArgs& args, Block& block) {
  const RoundPeer own = args.peers[args.local_rank];
  // After an abort, NCCL may have delivered only a part of a message. The peers must not get a
  // signal for data that was computed from it.
  bool is_ready = block.load_relaxed(own.counters->is_poisoned) == 0 &&
                  block.load_relaxed(*args.errors.abort) == 0;
  for (int peer = block.thread_idx(); is_ready && peer < max_ranks; peer += block.block_dim())
    if (args.signals[peer])
      block.store_release(args.peers[peer].counters->flags[args.signal][args.local_rank],
                          Word{args.signature} << 32 | ++own.counters->sent[args.signal][peer]);
  for (int peer = block.thread_idx(); is_ready && peer < max_ranks; peer += block.block_dim())
    if (args.waits[peer]) is_ready = wait_for_round_signal(args, peer, block);
  if (is_ready) return;
  block.store_relaxed(own.counters->is_poisoned, 1);
  block.store_relaxed(own.counters->has_lost_sync, 1);
}

}  // namespace tutti::cuda
