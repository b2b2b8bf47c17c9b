// Runs the real `tutti` executable, and shell command lines, as a user would.
#pragma once

#include <tutti/tests/support/testing.h>

#include <string>
#include <vector>

namespace tutti::test {

struct CommandResult {
  int status = 0;  ///< The exit status, or minus the number of the fatal signal.
  std::string out;
  std::string err;
};

/// A temporary working directory for commands, with its own cache directory.
class Shell : public TemporaryFolder {
 public:
  /// Runs `tutti`. If `output` or `errors` is a path, standard output or standard error goes there
  /// instead of into the result.
  CommandResult tutti(std::vector<std::string> arguments, const std::string& output = "",
                      const std::string& errors = "") const;

  /// Runs `line` in bash, with the build folder on the PATH. Both output streams go to `out`.
  CommandResult script(const std::string& line) const;

  /// Extra environment variables, each as NAME=VALUE.
  std::vector<std::string> variables;

 private:
  CommandResult run(std::vector<std::string> command, const std::string& output,
                    const std::string& errors) const;

  TemporaryFolder cache_;
};

}  // namespace tutti::test
