#include <tutti/runtime/comm/built_in_choice.h>

#include <algorithm>

namespace tutti {
namespace {

constexpr std::int64_t any_size = INT64_MAX;
constexpr int any_ranks = INT32_MAX;
constexpr std::optional<Backend> any_backend;

/// The rank limit for programs in which all pairs communicate, whose plans grow with the square of
/// the rank count.
constexpr int few_ranks = 32;

/// Up to this size, built-in programs on the cuda backend use the LL (low latency) protocol.
constexpr std::int64_t max_low_latency_bytes = 16 << 10;

struct BuiltInRule {
  CollectiveKind kind;
  std::optional<Backend> backend;
  int max_ranks;
  std::int64_t max_bytes;
  std::string_view program;
  std::string_view program_for_unregistered{};
};

// The first matching rule wins. The cuda thresholds come from the measurements in docs/figures.md,
// of a prototype with 8 ranks on one H100. With staged access, which unregistered buffers need,
// allreduce_allpairs was faster at 1 MiB and allreduce_ring at 16 MiB. In allreduce_oneshot, a rank
// sends its whole input to every peer. Its threshold therefore shrinks as the ranks increase, so
// that a rank sends about the same number of bytes.
// clang-format off
constexpr std::array built_in_rules{
    BuiltInRule{CollectiveKind::allreduce,     Backend::cuda, 8,         16 << 10,  "allreduce_oneshot"},
    BuiltInRule{CollectiveKind::allreduce,     Backend::cuda, 16,        8 << 10,   "allreduce_oneshot"},
    BuiltInRule{CollectiveKind::allreduce,     Backend::cuda, few_ranks, 4 << 10,   "allreduce_oneshot"},
    BuiltInRule{CollectiveKind::allreduce,     Backend::cuda, few_ranks, 4 << 20,   "allreduce_allpairs"},
    BuiltInRule{CollectiveKind::allreduce,     Backend::cuda, few_ranks, any_size,  "allreduce_allpairs", "allreduce_ring"},
    BuiltInRule{CollectiveKind::allreduce,     any_backend,   8,         1 << 10,   "allreduce_oneshot"},
    BuiltInRule{CollectiveKind::allreduce,     any_backend,   few_ranks, 128,       "allreduce_oneshot"},
    BuiltInRule{CollectiveKind::allreduce,     any_backend,   few_ranks, any_size,  "allreduce_allpairs"},
    BuiltInRule{CollectiveKind::allreduce,     any_backend,   any_ranks, 256 << 10, "allreduce_tree"},
    BuiltInRule{CollectiveKind::allreduce,     any_backend,   any_ranks, any_size,  "allreduce_ring"},
    BuiltInRule{CollectiveKind::broadcast,     Backend::cpu,  few_ranks, any_size,  "broadcast_direct"},
    BuiltInRule{CollectiveKind::broadcast,     Backend::cuda, few_ranks, 16 << 10,  "broadcast_direct"},
    BuiltInRule{CollectiveKind::broadcast,     any_backend,   any_ranks, any_size,  "broadcast_tree"},
    BuiltInRule{CollectiveKind::reduce,        any_backend,   any_ranks, any_size,  "reduce_tree"},
    BuiltInRule{CollectiveKind::allgather,     any_backend,   few_ranks, any_size,  "allgather_direct"},
    BuiltInRule{CollectiveKind::allgather,     any_backend,   any_ranks, any_size,  "allgather_ring"},
    BuiltInRule{CollectiveKind::reducescatter, any_backend,   few_ranks, any_size,  "reducescatter_direct"},
    BuiltInRule{CollectiveKind::reducescatter, any_backend,   any_ranks, any_size,  "reducescatter_ring"},
    BuiltInRule{CollectiveKind::alltoall,      any_backend,   any_ranks, any_size,  "alltoall_direct"},
    BuiltInRule{CollectiveKind::gather,        any_backend,   any_ranks, any_size,  "gather_direct"},
    BuiltInRule{CollectiveKind::scatter,       any_backend,   any_ranks, any_size,  "scatter_direct"}};
// clang-format on

}  // namespace

BuiltInChoice choose_built_in(CollectiveKind kind, std::int64_t bytes, int ranks, Backend backend) {
  std::int64_t min_bytes = 0;
  for (const BuiltInRule& rule : built_in_rules) {
    if (rule.kind != kind || rule.backend.value_or(backend) != backend || ranks > rule.max_ranks)
      continue;
    if (bytes > rule.max_bytes) {
      min_bytes = std::max(min_bytes, rule.max_bytes + 1);
      continue;
    }
    BuiltInChoice choice{rule.program, rule.program_for_unregistered, Protocol::simple, min_bytes,
                         rule.max_bytes};
    if (backend != Backend::cuda) return choice;
    if (bytes > max_low_latency_bytes) {
      choice.min_bytes = std::max(min_bytes, max_low_latency_bytes + 1);
    } else {
      choice.max_bytes = std::min(rule.max_bytes, max_low_latency_bytes);
      choice.protocol = Protocol::ll;
    }
    return choice;
  }
  throw UsageError("a custom collective has no built-in program",
                   "load its schedule, and pass the plan to Communicator::run");
}

}  // namespace tutti
