// Child processes. No shell is involved, so an argument may hold any character.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace tutti::cli {

/// How a process ended.
struct Ending {
  int status = 0;
  int signal = 0;  ///< Or 0 if it exited.

  bool fine() const { return status == 0 && signal == 0; }
};

Ending wait_for(pid_t child);

/// Runs a program that is on the PATH, with `output` for its standard output. Throws an
/// EnvironmentError, with that `help`, if it cannot be started.
Ending run_process(std::vector<std::string> command, int output, const std::string& help = {});

/// What the program prints, if it is there and ends well.
std::optional<std::string> output_of(std::vector<std::string> command);

/// The file that would run for that name.
std::optional<std::string> find_executable(const std::string& name);

/// Empty if it is not set.
std::string environment(const char* variable);

/// "SIGSEGV (Segmentation fault)".
std::string describe_signal(int signal);

}  // namespace tutti::cli
