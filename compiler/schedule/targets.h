// The limits and behavior of each MSCCL runtime, as one table. The compiler fits schedules to this
// table, and the verifier checks them against it. docs/format.md names the runtime versions that
// the values come from.
#pragma once

#include <tutti/dsl/collective.h>
#include <tutti/dsl/options.h>

#include <array>
#include <climits>
#include <cstdint>
#include <string_view>

namespace tutti {

struct TargetRules {
  Target target;

  // Inclusive limits.
  int max_steps;   ///< In one block.
  int max_blocks;  ///< On one rank.
  int max_channels;
  int max_count = 71;       ///< A step's `cnt`.
  int max_offset = 32'767;  ///< A step's `srcoff` and `dstoff`.
  int max_depid = 127;      ///< A step's `depid`.
  /// Sending blocks on one channel of a rank. The same limit applies to receiving blocks.
  int max_blocks_per_channel = 32;
  /// XML elements that one rank reads: the <algo>, every <gpu>, and its own blocks and steps.
  int max_elements = 4095;
  int max_ranks = 1024;             ///< The XML parser holds no more children of one element.
  int max_chained_reductions = 15;  ///< Consecutive `re` steps that the loader fuses.
  int max_schedules = 1024;         ///< Schedules that one job loads.

  /// The `coll` attribute, indexed by CollectiveKind. Empty if the runtime lacks that collective.
  std::array<std::string_view, collective_kind_names.size()> spellings = collective_kind_names;
  /// The capacity of one message in bytes, indexed by Protocol. Read it through `message_bytes_of`.
  std::array<std::int64_t, 3> message_bytes{2 << 20, 32'768, 576'000};

  bool has_fused_steps = true;  ///< Supports `rcs`, `rrc`, `rrs` and `rrcs`.
  /// Whether the runtime reads <algo> as the original microsoft/msccl does. That runtime requires
  /// `name`, ignores `outofplace`, allows `minBytes` and `maxBytes` to be absent, treats `maxBytes`
  /// as exclusive, and checks `i_chunks` and `o_chunks` against `nchunksperloop`. The flag also
  /// stands for that runtime's other rules, which are in verify/selection.cpp and
  /// verify/target_support.cpp.
  bool has_legacy_header = false;
  /// False if the runtime loads gather and scatter schedules, but never uses them for a call.
  bool selects_gather_and_scatter = true;
  /// Whether `nchunksperloop`, `minBytes` and `maxBytes` of a gather or a scatter count one rank's
  /// part instead of the whole buffer.
  bool counts_per_rank = false;
  /// Whether an `s` step under LL signals while it is still reading its source.
  bool ll_sends_signal_early = false;

  constexpr std::string_view spelling(CollectiveKind kind) const {
    return spellings[static_cast<int>(kind)];
  }

  constexpr std::int64_t message_bytes_of(Protocol protocol, CollectiveKind kind) const {
    const bool has_small_messages =
        protocol == Protocol::simple &&
        (kind == CollectiveKind::broadcast || kind == CollectiveKind::reduce);
    return has_small_messages ? 512 << 10 : message_bytes[static_cast<int>(protocol)];
  }

  constexpr bool counts_per_rank_in(CollectiveKind kind) const {
    return counts_per_rank && (kind == CollectiveKind::gather || kind == CollectiveKind::scatter);
  }
};

/// The most chunks in one message, however small they are.
inline constexpr int max_message_chunks = 71;

/// The number of thread blocks that an A100 runs at once, with one on each SM.
inline constexpr int resident_blocks = 108;

/// The `maxBytes` that a runtime with the legacy header assumes when the attribute is absent.
inline constexpr std::int64_t legacy_default_max_bytes = 128 << 20;

constexpr TargetRules unlimited_rules(Target target) {
  return {.target = target,
          .max_steps = INT_MAX,
          .max_blocks = INT_MAX,
          .max_channels = INT_MAX,
          .max_count = INT_MAX,
          .max_offset = INT_MAX,
          .max_depid = INT_MAX,
          .max_blocks_per_channel = INT_MAX,
          .max_elements = INT_MAX,
          .max_ranks = INT_MAX};
}

/// Indexed by Target.
inline constexpr std::array<TargetRules, target_names.size()> target_rules{{
    unlimited_rules(Target::tutti),
    {.target = Target::msccl,
     .max_steps = 256,
     .max_blocks = 216,
     .max_channels = 32,
     .max_schedules = 4,
     .spellings = {"allreduce", "broadcast", "reduce", "allgather", "reduce_scatter", "alltoall",
                   "", "", "custom"},
     .has_legacy_header = true},
    {.target = Target::azure,
     .max_steps = 64,
     .max_blocks = 1024,
     .max_channels = 32,
     .spellings = {"allreduce", "broadcast", "reduce", "allgather", "reducescatter", "alltoall",
                   "gather", "scatter", ""},
     .selects_gather_and_scatter = false},
    {.target = Target::rccl,
     .max_steps = 64,
     .max_blocks = 64,
     .max_channels = 128,
     .spellings = {"allreduce", "broadcast", "reduce", "allgather", "reducescatter", "alltoall",
                   "gather", "scatter", ""},
     .message_bytes = {2 << 20, 16'384, 50'176},
     .has_fused_steps = false,
     .counts_per_rank = true,
     .ll_sends_signal_early = true},
    // MSCCL++ limits the plan that is made from the schedule: see compiler/mscclpp/plan.h.
    unlimited_rules(Target::mscclpp),
}};

constexpr const TargetRules& rules_of(Target target) {
  return target_rules[static_cast<int>(target)];
}

constexpr bool supports_protocol(Target target, Protocol protocol) {
  return target != Target::mscclpp || protocol != Protocol::ll128;
}

/// The targets, other than `tutti`, that load XML.
inline constexpr std::array msccl_runtimes{Target::msccl, Target::azure, Target::rccl};

}  // namespace tutti
