// Runs the real command, as a user would.
#pragma once

#include <tutti/tests/support/testing.h>

#include <string>
#include <vector>

namespace tutti::test {

struct Exit {
  int status = 0;
  std::string out;
  std::string err;
};

/// A folder to work in, with a cache of its own.
class Shell : public TemporaryFolder {
 public:
  /// `output` and `errors` take the place of the standard streams, if they are given.
  Exit tutti(std::vector<std::string> arguments, const std::string& output = "",
             const std::string& errors = "") const;

  /// A line of the manual, with `tutti` on the PATH. Both streams go to `out`.
  Exit script(const std::string& line) const;

  /// NAME=VALUE, on top of the test's own environment.
  std::vector<std::string> variables;

 private:
  Exit run(std::vector<std::string> command, const std::string& output,
           const std::string& errors) const;

  TemporaryFolder cache_;
};

}  // namespace tutti::test
