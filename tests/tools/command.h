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

/// A folder to work in.
class Shell : public TemporaryFolder {
 public:
  /// `output` takes the place of standard output, if it is given.
  Exit tutti(std::vector<std::string> arguments, const std::string& output = "") const;
};

}  // namespace tutti::test
