// Interprets the arguments that say what `tutti bench` times.
#pragma once

#include <tutti/tools/cli/commands.h>
#include <tutti/tools/cli/launcher.h>

namespace tutti::cli {

/// What to benchmark. If `schedule` is empty, the communicator chooses one for each size.
struct BenchSubject {
  Collective collective;
  std::optional<VerifiedSchedule> schedule{};
};

/// Interprets the positional argument as a collective's name, or else as a schedule file.
BenchSubject find_subject(const BenchArguments& arguments, std::optional<bool> in_place,
                          const Launcher& launcher);

}  // namespace tutti::cli
