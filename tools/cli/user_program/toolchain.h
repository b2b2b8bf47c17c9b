// Runs the system's C++ compiler to build a user's program file into a plug-in: a shared library
// that is linked to the libtutti that this process loaded.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tutti::cli {

class Toolchain {
 public:
  /// Takes the compiler from CXX, or `c++` if that is not set, and extra flags from CXXFLAGS.
  Toolchain();

  /// Returns text for a cache key. The text changes with the compiler's executable, its flags, the
  /// include paths in the environment, and libtutti.
  std::string identity() const;

  /// Builds `source` into `plugin`, and writes a Makefile dependency rule to `depfile`. The
  /// compiler's messages go to standard error. Throws a ProgramError if the compilation fails.
  void build(const std::string& source, const std::string& plugin,
             const std::string& depfile) const;

 private:
  std::vector<std::string> compiler_;
  std::vector<std::string> flags_;
};

/// Returns the prerequisites in the text of a Makefile dependency rule.
std::vector<std::string> parse_prerequisites(std::string_view rule);

}  // namespace tutti::cli
