// The system's C++ compiler, set to build against the library that this process runs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tutti::cli {

class Toolchain {
 public:
  /// From CXX and CXXFLAGS, or else `c++`.
  Toolchain();

  /// Differs wherever the same files could build to something else.
  std::string identity() const;

  /// Writes the plug-in, and a Makefile rule with the files that went into it. The compiler's
  /// messages pass through to standard error, and its refusal is a ProgramError.
  void build(const std::string& source, const std::string& plugin, const std::string& rule) const;

 private:
  std::vector<std::string> compiler_;
  std::vector<std::string> flags_;
};

/// The files that such a rule names.
std::vector<std::string> prerequisites(std::string_view rule);

}  // namespace tutti::cli
