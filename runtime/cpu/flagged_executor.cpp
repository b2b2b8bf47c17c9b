#include <tutti/runtime/cpu/flagged_executor.h>

#include <algorithm>
#include <utility>

namespace tutti::cpu {
namespace {

int flagged_set_of(std::uint64_t iteration) {
  return static_cast<int>(iteration % ShmTransport::flagged_sets);
}

}  // namespace

FlaggedExecutor::FlaggedExecutor(std::shared_ptr<const LoadedPlan> plan, ShmTransport& transport,
                                 std::int64_t max_chunk_bytes)
    : plan_(std::move(plan)),
      transport_(transport),
      bootstrap_(transport.bootstrap()),
      rank_(bootstrap_.rank()),
      rank_plan_(plan_->rank(rank_)),
      max_chunk_bytes_(max_chunk_bytes) {}

ShmTransport::Capacity FlaggedExecutor::capacity() const {
  return {.flagged_slots = plan_->summary().max_slot_chunks,
          .flagged_bytes = plan_->summary().max_slot_chunks * max_chunk_bytes_};
}

void FlaggedExecutor::run(const CallArgs& call) {
  const OpRunner runner(*plan_, call, instruction_set_);
  const std::uint64_t previous = transport_.counters().flagged_iterations;
  const Iterations iterations(runner.geometry(), max_chunk_bytes_);
  for (std::int64_t number = 0; iterations.contains(number); ++number)
    run_iteration(runner, call, iterations[number]);
  // A rank that receives nothing could get several calls ahead of its peers without noticing that
  // one has failed or has made a different call. So such a rank waits here until its receivers have
  // finished the previous call that used flags.
  if (rank_plan_.credit_signals.empty()) check_receivers(previous);
}

void FlaggedExecutor::run_iteration(const OpRunner& runner, const CallArgs& call,
                                    const Iteration& iteration) {
  const std::uint64_t number = ++transport_.counters().flagged_iterations;
  const int set = flagged_set_of(number);
  if (number > ShmTransport::flagged_sets)
    for (const int peer : rank_plan_.credit_waits)
      wait_for_credit(peer, number - ShmTransport::flagged_sets);

  const std::int64_t slot_bytes =
      round_up(iteration.elements * size_of(call.type), ShmTransport::cache_line);
  const auto slot_address = [&](const Operand& slot, std::int64_t bytes) {
    const int offset = plan_->slot(slot).offset;
    if (bytes <= ShmTransport::SlotHeader::inline_bytes)
      return transport_.header(slot.rank, set, offset).data.data();
    return transport_.flagged_data(slot.rank, set) + offset * slot_bytes;
  };
  for (const PlanLevel& level : rank_plan_.levels)
    for (const PlanOp& op : level.ops) {
      for (const Operand& source : op.sources)
        if (source.space == MemorySpace::slot) wait_for_flag(plan_->slot(source), number, call);
      runner.run(op, iteration, [&](int) -> const Buffers& { return call.buffers; }, slot_address);
      for (const Operand& target : op.targets) {
        if (target.space != MemorySpace::slot) continue;
        ShmTransport::SlotHeader& header =
            transport_.header(target.rank, set, plan_->slot(target).offset);
        header.signature = call.signature();
        header.iteration.store(number, std::memory_order_release);
        bootstrap_.notify(target.rank);
      }
    }

  ShmTransport::RankControl& control = transport_.control(rank_);
  control.flagged_hashes[set].store(static_cast<std::uint32_t>(call.history_hash),
                                    std::memory_order_relaxed);
  control.flagged_progress.store(number, std::memory_order_release);
  for (const int peer : rank_plan_.credit_signals) bootstrap_.notify(peer);
}

void FlaggedExecutor::wait_for_credit(int peer, std::uint64_t iteration) {
  std::uint64_t& cached = transport_.counters().cached_credits[peer];
  if (cached >= iteration) return;
  const std::atomic<std::uint64_t>& credit = transport_.control(peer).flagged_progress;
  bootstrap_.wait([&] { return (cached = credit.load(std::memory_order_acquire)) >= iteration; },
                  [&](const ShmBootstrap::PeerFilter& filter) -> std::optional<Diagnostic> {
                    if (!filter(peer)) return std::nullopt;
                    return plan_->describe({WaitReason::credit, rank_, peer});
                  });
}

void FlaggedExecutor::wait_for_flag(const SlotDesc& awaited, std::uint64_t iteration,
                                    const CallArgs& call) {
  const ShmTransport::SlotHeader& header =
      transport_.header(rank_, flagged_set_of(iteration), awaited.offset);
  bootstrap_.wait([&] { return header.iteration.load(std::memory_order_acquire) == iteration; },
                  [&](const ShmBootstrap::PeerFilter& filter) -> std::optional<Diagnostic> {
                    if (!filter(awaited.writer)) return std::nullopt;
                    return plan_->describe({WaitReason::flag, rank_, none, awaited.offset});
                  });
  if (header.signature != call.signature()) throw bootstrap_.diagnose_mismatch(awaited.writer);
}

/// Waits until the ranks that this rank sends to have finished `iteration`, and compares their
/// history hashes for it with this rank's. A receiver that is far ahead has already overwritten
/// that hash, so a difference does not prove a mismatch. `require_same_calls` then checks the full
/// call logs.
void FlaggedExecutor::check_receivers(std::uint64_t iteration) {
  const auto hash_of = [&](int rank) {
    return transport_.control(rank).flagged_hashes[flagged_set_of(iteration)].load(
        std::memory_order_relaxed);
  };
  for (const int peer : rank_plan_.credit_waits) {
    wait_for_credit(peer, iteration);
    if (hash_of(peer) != hash_of(rank_)) bootstrap_.require_same_calls();
  }
}

}  // namespace tutti::cpu
