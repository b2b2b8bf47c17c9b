// Interprets the arguments that say what `tutti bench` times.
#pragma once

#include <tutti/tools/cli/commands.h>
#include <tutti/tools/cli/launcher.h>
#include <tutti/tools/workload/p2p_workload.h>

namespace tutti::cli {

/// What to benchmark. If `schedule` and `p2p` are empty, the communicator chooses a schedule for
/// each size.
struct BenchSubject {
  Collective collective;
  std::optional<VerifiedSchedule> schedule{};
  std::optional<P2pKind> p2p{};

  /// Returns the workload of the buffers that a row's calls need.
  Workload capacity(const Workload& row) const { return p2p ? p2p_capacity(*p2p, row) : row; }
};

/// Interprets the positional argument as the name of a collective or a P2pKind, or else as a
/// schedule file.
BenchSubject find_subject(const BenchArguments& arguments, std::optional<bool> in_place,
                          const Launcher& launcher);

}  // namespace tutti::cli
