// The baselines that `bench --against` can time alongside tutti.
#pragma once

#include <tutti/tools/cli/commands.h>
#include <tutti/tools/cli/launcher.h>
#include <tutti/tools/workload/baseline.h>

namespace tutti::cli {

enum class BaselineKind : std::uint8_t { mpi, nccl, copy };

std::optional<BaselineKind> baseline_flag(const Flag& text);

/// Returns the name for a column heading, such as "NCCL".
std::string_view name(BaselineKind kind);

/// Throws a UsageError if the baseline cannot work on this backend's buffers, or if the MPI
/// baseline has only one process.
void require_baseline_usable(BaselineKind kind, const Launcher& launcher, Backend backend);

/// Creates the baseline. Every rank must call this function. `max_bytes` is the largest size that
/// will be timed, and only the copy baseline uses it.
Baseline make_baseline(BaselineKind kind, const Launcher& launcher, Communicator& communicator,
                       std::size_t max_bytes);

}  // namespace tutti::cli
