// Runs child processes. No shell is involved, so an argument may hold any character.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace tutti::cli {

/// How a process ended.
struct ExitStatus {
  int code = 0;
  int signal = 0;  ///< The signal that killed the process, or 0 if it exited.

  bool succeeded() const { return code == 0 && signal == 0; }
};

ExitStatus wait_for_child(pid_t child);

/// Runs a program from the PATH, with its standard output redirected to the descriptor `output`,
/// and waits for it. Throws an EnvironmentError that carries `help` if it cannot be started.
ExitStatus run_process(std::vector<std::string> command, int output, const std::string& help = {});

/// Replaces this process with a program from the PATH. Throws as `run_process` does.
[[noreturn]] void replace_process(std::vector<std::string> command, const std::string& help);

/// Runs a program and returns its standard output. Returns nullopt if it is missing or fails.
std::optional<std::string> capture_output(std::vector<std::string> command);

/// Returns the path of the executable that `name` resolves to, searching the PATH as a shell would.
std::optional<std::string> find_executable(const std::string& name);

/// Returns the value of an environment variable, or an empty string if it is not set.
std::string environment_variable(const char* variable);

/// Returns, for example, "SIGSEGV (Segmentation fault)".
std::string describe_signal(int signal);

}  // namespace tutti::cli
