#include <tutti/dsl/support/text.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/tools/cli/baseline_kind.h>

#include <fmt/core.h>
#include <malloc.h>

namespace tutti::cli {
namespace {

constexpr std::array<std::string_view, 3> baseline_names{"mpi", "nccl", "copy"};

/// Stops malloc from returning memory to the system. MPI allocates temporary buffers inside its
/// large calls, and those calls are twice as fast if malloc can reuse pages that are already
/// mapped.
void keep_freed_memory() {
  ::mallopt(M_MMAP_MAX, 0);         // NOLINT(concurrency-mt-unsafe)
  ::mallopt(M_TRIM_THRESHOLD, -1);  // NOLINT(concurrency-mt-unsafe)
}

}  // namespace

std::optional<BaselineKind> baseline_flag(const Flag& text) {
  return text ? std::optional(
                    static_cast<BaselineKind>(parse_choice("baseline", baseline_names, *text)))
              : std::nullopt;
}

std::string_view name(BaselineKind kind) {
  return std::array{"MPI", "NCCL", "copy"}[static_cast<int>(kind)];
}

void require_baseline_usable(BaselineKind kind, const Launcher& launcher, Backend backend) {
  if (uses_gpus(backend) == (kind == BaselineKind::mpi))
    throw UsageError(fmt::format(
        "--against {} needs --backend {}, not {}", baseline_names[static_cast<int>(kind)],
        kind == BaselineKind::mpi ? "cpu or mpi" : "cuda or nccl", name(backend)));
  if (kind == BaselineKind::mpi && launcher.world()->ranks() == 1)
    throw UsageError("--against mpi needs a process for each rank",
                     "start it with mpirun -np 2, or more");
}

Baseline make_baseline(BaselineKind kind, const Launcher& launcher, Communicator& communicator,
                       std::size_t max_bytes) {
  if (kind == BaselineKind::nccl) return nccl_baseline(communicator);
  if (kind == BaselineKind::copy) return copy_baseline(communicator, max_bytes);
  keep_freed_memory();
  return {std::bind_front(&MpiWorld::call, launcher.world()),
          std::bind_front(&MpiWorld::call_p2p, launcher.world())};
}

}  // namespace tutti::cli
