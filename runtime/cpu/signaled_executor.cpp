#include <tutti/runtime/cpu/signaled_executor.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace tutti::cpu {

SignaledExecutor::SignaledExecutor(SlicedPlan direct, SlicedPlan staged, ShmTransport& transport)
    : direct_(std::move(direct)),
      staged_(std::move(staged)),
      transport_(transport),
      bootstrap_(transport.bootstrap()),
      rank_(bootstrap_.rank()),
      buffers_(bootstrap_.ranks()) {}

ShmTransport::Capacity SignaledExecutor::capacity() const {
  const auto bytes_of = [](const SlicedPlan& sliced) {
    return sliced.plan ? sliced.plan->summary().max_slot_chunks * sliced.slice_bytes : 0;
  };
  return {.staging_bytes = std::max(bytes_of(direct_), bytes_of(staged_))};
}

void SignaledExecutor::run(const CallArgs& call) {
  publish_entry(call);
  const bool are_accessible = wait_for_entries(call);
  buffers_[rank_] = call.buffers;
  run_plan(are_accessible ? direct_ : staged_, call);
}

void SignaledExecutor::publish_entry(const CallArgs& call) {
  const std::uint64_t number = ++transport_.counters().entries;
  ShmTransport::BarrierEntry& entry = transport_.control(rank_).entries[number % 2];
  bool is_accessible = direct_.plan != nullptr;
  const auto encode_address = [&](const std::byte* data, std::int64_t bytes) -> std::uintptr_t {
    if (bootstrap_.are_threads()) return reinterpret_cast<std::uintptr_t>(data);
    const std::optional<std::int64_t> offset = bootstrap_.segment()->offset_of(data, bytes);
    is_accessible &= offset.has_value() || bytes == 0;
    return offset.value_or(0);
  };
  const std::uintptr_t input = encode_address(call.buffers.input, call.input_bytes);
  const std::uintptr_t output = encode_address(call.buffers.output, call.output_bytes);
  entry.history_hash = call.history_hash;
  entry.type = call.type;
  entry.is_idle = call.is_idle;
  entry.is_accessible = is_accessible;
  entry.input = input;
  entry.output = output;
  entry.call.store(number, std::memory_order_release);
  for (int peer = 0; peer < bootstrap_.ranks(); ++peer) bootstrap_.notify(peer);
}

bool SignaledExecutor::wait_for_entries(const CallArgs& call) {
  const std::uint64_t number = transport_.counters().entries;
  const int ranks = bootstrap_.ranks();
  const auto entry_of = [&](int peer) -> const ShmTransport::BarrierEntry& {
    return transport_.control(peer).entries[number % 2];
  };
  const auto has_entered = [&](int peer) {
    return entry_of(peer).call.load(std::memory_order_acquire) == number;
  };
  int entered = 0;
  bootstrap_.wait(
      [&] {
        while (entered < ranks && has_entered(entered)) ++entered;
        return entered == ranks;
      },
      [&](const ShmBootstrap::PeerFilter& filter) -> std::optional<Diagnostic> {
        for (int peer = entered; peer < ranks; ++peer)
          if (!has_entered(peer) && filter(peer))
            return (direct_.plan ? direct_ : staged_)
                .plan->describe({WaitReason::entry, rank_, peer});
        return std::nullopt;
      });

  const auto segment_base = reinterpret_cast<std::uintptr_t>(
      bootstrap_.are_threads() ? nullptr : bootstrap_.segment()->base());
  bool are_accessible = true;
  for (int peer = 0; peer < ranks; ++peer) {
    const ShmTransport::BarrierEntry& entry = entry_of(peer);
    if (entry.history_hash != call.history_hash ||
        (entry.type != call.type && !entry.is_idle && !call.is_idle))
      throw bootstrap_.diagnose_mismatch(peer);
    are_accessible &= entry.is_accessible;
    buffers_[peer] = {std::bit_cast<std::byte*>(segment_base + entry.input),
                      std::bit_cast<std::byte*>(segment_base + entry.output)};
  }
  return are_accessible;
}

void SignaledExecutor::run_plan(const SlicedPlan& sliced, const CallArgs& call) {
  const LoadedPlan& plan = *sliced.plan;
  const RankPlan& rank_plan = plan.rank(rank_);
  const OpRunner runner(plan, call, instruction_set_);
  const std::int64_t slice_elements = fast_div(sliced.slice_bytes, plan.planning_size(call.type));
  // Small calls pack their slots closely, so that they touch few pages and cache sets.
  const std::int64_t slot_bytes = std::min(
      sliced.slice_bytes, round_up((runner.geometry().chunk_elements + 1) * size_of(call.type),
                                   ShmTransport::cache_line));

  // Each iteration uses `stride` values of the progress counter: one for each level, and one for
  // its end. transport/shm_transport.h describes the protocol.
  const std::uint64_t stride = plan.summary().levels + 1;
  std::uint64_t& base = transport_.counters().progress;
  const Iterations iterations(runner.geometry(), slice_elements);
  for (std::int64_t number = 0; iterations.contains(number); ++number) {
    if (number >= ShmTransport::staging_sets)
      for (const int peer : rank_plan.credit_waits)
        wait_for_progress(plan, {WaitReason::credit, rank_, peer},
                          base - (ShmTransport::staging_sets - 1) * stride);

    const auto set = static_cast<int>(number % ShmTransport::staging_sets);
    const auto slot_address = [&](const Operand& slot, std::int64_t) {
      return transport_.staging(slot.rank, set) + plan.slot(slot).offset * slot_bytes;
    };
    for (const PlanLevel& level : rank_plan.levels) {
      for (const PlanWait& wait : level.waits)
        wait_for_progress(plan, {WaitReason::signal, rank_, wait.peer, level.index},
                          base + 1 + wait.level);
      for (const PlanOp& op : level.ops)
        runner.run(
            op, iterations[number], [&](int rank) -> const Buffers& { return buffers_[rank]; },
            slot_address);
      if (!level.signals.empty()) publish_progress(base + 1 + level.index, level.signals);
    }
    base += stride;
    if (!rank_plan.credit_signals.empty()) publish_progress(base, rank_plan.credit_signals);
    bootstrap_.throw_if_failed();
  }

  if (!iterations.contains(0)) return;
  for (const PlanWait& wait : rank_plan.exit_waits)
    wait_for_progress(plan, {WaitReason::exit, rank_, wait.peer}, base - stride + 1 + wait.level);
}

void SignaledExecutor::publish_progress(std::uint64_t value, const std::vector<int>& waiters) {
  transport_.control(rank_).progress.store(value, std::memory_order_release);
  for (const int peer : waiters) bootstrap_.notify(peer);
}

/// Waits until the peer's progress word reaches `value`. The timeout restarts whenever the word
/// changes.
void SignaledExecutor::wait_for_progress(const LoadedPlan& plan, const BlockedWait& wait,
                                         std::uint64_t value) {
  const std::atomic<std::uint64_t>& progress = transport_.control(wait.peer).progress;
  for (std::uint64_t seen = 0; (seen = progress.load(std::memory_order_acquire)) < value;)
    bootstrap_.wait([&] { return progress.load(std::memory_order_relaxed) != seen; },
                    [&](const ShmBootstrap::PeerFilter& filter) -> std::optional<Diagnostic> {
                      if (!filter(wait.peer)) return std::nullopt;
                      return plan.describe(wait);
                    });
}

}  // namespace tutti::cpu
