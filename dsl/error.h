// Errors, and the diagnostics that they carry. An error's type says whose fault it is.
#pragma once

#include <tutti/dsl/api.h>

#include <cstdint>
#include <memory>
#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tutti {

/// The caller's line. As a last parameter it fills itself in, so that errors can blame that line.
using SourceLocation = std::source_location;

/// A line of a program or a schedule. Line 0 is the whole file.
struct FileLocation {
  FileLocation() = default;
  explicit FileLocation(std::string path, int number = 0) : file(std::move(path)), line(number) {}

  std::string file;
  int line = 0;
};

TUTTI_API FileLocation to_file_location(SourceLocation where);

struct Note {
  FileLocation place{};
  std::string message{};
};

enum class Severity : std::uint8_t { error, warning };

/// What is wrong and where, the other places involved, and the mend.
struct Diagnostic {
  Severity severity = Severity::error;
  FileLocation place{};
  std::string message{};
  std::vector<Note> notes{};
  std::string help{};
};

/// The diagnostic as compilers print theirs, with no final line break.
TUTTI_API std::string to_string(const Diagnostic& diagnostic);

/// The base of all that tutti throws. `what()` is the printed form of the diagnostics.
class TUTTI_API Error : public std::runtime_error {
 public:
  explicit Error(std::vector<Diagnostic> diagnostics);
  explicit Error(const Diagnostic& diagnostic);
  explicit Error(std::string message, std::string help = {});

  const std::vector<Diagnostic>& diagnostics() const { return *diagnostics_; }

 private:
  std::shared_ptr<const std::vector<Diagnostic>> diagnostics_;  // copying must not throw
};

/// A program, a schedule or a result is wrong.
class TUTTI_API ProgramError : public Error {
 public:
  using Error::Error;
};

/// An argument makes no sense, or an input cannot be read.
class TUTTI_API UsageError : public Error {
 public:
  using Error::Error;
};

/// The machine failed: no GPU, a lost peer, a time-out, a full disk.
class TUTTI_API EnvironmentError : public Error {
 public:
  using Error::Error;
};

/// A bug in tutti.
class TUTTI_API InternalError : public Error {
 public:
  using Error::Error;
};

/// Throws a ProgramError at the caller's line unless `condition` holds.
TUTTI_API void require(bool condition, std::string_view message,
                       SourceLocation where = SourceLocation::current());

// Aliases for the names in release 0.1.
using Here = SourceLocation;
using Place = FileLocation;
inline FileLocation place_of(SourceLocation where) { return to_file_location(where); }

}  // namespace tutti
