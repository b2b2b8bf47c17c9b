// What each MSCCL runtime loads, as data. The compiler fits to this table, and the verifier checks
// against it. docs/format.md names the versions that it was read from.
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

  // The most of each thing.
  int steps;   ///< In a block.
  int blocks;  ///< On a rank.
  int channels;
  int count = 71;
  int offset = 32'767;
  int awaited_block = 127;      ///< As a `depid`.
  int channel_blocks = 32;      ///< That send on one channel of a rank; likewise that receive.
  int elements = 4095;          ///< The `algo`, every `gpu`, and one rank's blocks and steps.
  int chained_reductions = 15;  ///< Neighbouring `re` steps that the loader fuses.
  int schedules = 1024;         ///< That a job loads.

  /// `coll`, by Pattern. Empty where it has no such collective.
  std::array<std::string_view, collective_kind_names.size()> spellings = collective_kind_names;
  /// By Protocol.
  std::array<std::int64_t, 3> message_bytes{2 << 20, 32'768, 576'000};

  bool has_fused_steps = true;  ///< `rcs`, `rrc`, `rrs` and `rrcs`.
  /// Microsoft's first header: it needs a name, ignores `outofplace`, lets the sizes be absent,
  /// excludes maxBytes itself, and holds `i_chunks` and `o_chunks` against `nchunksperloop`.
  bool has_first_header = false;
  bool calls_gather_and_scatter = true;
  bool counts_one_part = false;        ///< In the `nchunksperloop` and the sizes of those two.
  bool ll_sends_signal_early = false;  ///< While they are still reading.

  constexpr std::string_view spelling(CollectiveKind kind) const {
    return spellings[static_cast<int>(kind)];
  }

  constexpr std::int64_t message_bytes_of(Protocol protocol, CollectiveKind kind) const {
    const bool has_small_steps =
        protocol == Protocol::simple &&
        (kind == CollectiveKind::broadcast || kind == CollectiveKind::reduce);
    return has_small_steps ? 512 << 10 : message_bytes[static_cast<int>(protocol)];
  }

  constexpr bool counts_one_part_of(CollectiveKind kind) const {
    return counts_one_part && (kind == CollectiveKind::gather || kind == CollectiveKind::scatter);
  }
};

/// However small the chunks are, a message has no more.
inline constexpr int max_message_chunks = 71;

/// The thread blocks that an A100 runs at once, with one on each multiprocessor.
inline constexpr int resident_blocks = 108;

/// Where the first header has no maxBytes.
inline constexpr std::int64_t first_header_max_bytes = 128 << 20;

/// By Target.
inline constexpr std::array<TargetRules, target_names.size()> target_rules{{
    {.target = Target::tutti,
     .steps = INT_MAX,
     .blocks = INT_MAX,
     .channels = INT_MAX,
     .count = INT_MAX,
     .offset = INT_MAX,
     .awaited_block = INT_MAX,
     .channel_blocks = INT_MAX,
     .elements = INT_MAX},
    {.target = Target::msccl,
     .steps = 256,
     .blocks = 216,
     .channels = 32,
     .schedules = 4,
     .spellings = {"allreduce", "broadcast", "reduce", "allgather", "reduce_scatter", "alltoall",
                   "", "", "custom"},
     .has_first_header = true},
    {.target = Target::azure,
     .steps = 64,
     .blocks = 1024,
     .channels = 32,
     .spellings = {"allreduce", "broadcast", "reduce", "allgather", "reducescatter", "alltoall",
                   "gather", "scatter", ""},
     .calls_gather_and_scatter = false},
    {.target = Target::rccl,
     .steps = 64,
     .blocks = 64,
     .channels = 128,
     .spellings = {"allreduce", "broadcast", "reduce", "allgather", "reducescatter", "alltoall",
                   "gather", "scatter", ""},
     .message_bytes = {2 << 20, 16'384, 50'176},
     .has_fused_steps = false,
     .counts_one_part = true,
     .ll_sends_signal_early = true},
}};

constexpr const TargetRules& rules_of(Target target) {
  return target_rules[static_cast<int>(target)];
}

/// The targets that are someone else's runtime.
inline constexpr std::array runtimes{Target::msccl, Target::azure, Target::rccl};

}  // namespace tutti
