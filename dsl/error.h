// The exceptions that tutti throws, and the compiler-style diagnostics that they carry. An
// exception's type tells where the fault lies: in the program, in the usage, in the environment or
// in tutti itself.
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

/// A line in a source, schedule or topology file. Lines count from 1, and 0 means the whole file.
struct FileLocation {
  FileLocation() = default;
  explicit FileLocation(std::string path, int number = 0) : file(std::move(path)), line(number) {}

  std::string file;
  int line = 0;
};

/// A position in a program's source. Functions take one as a defaulted last parameter, so that
/// their errors can point at the caller's line. It converts to and from std::source_location, and
/// can also name a line of a Python file.
class SourceLocation {
 public:
  constexpr SourceLocation() = default;
  constexpr SourceLocation(std::source_location cpp) : cpp_(cpp) {}  // NOLINT(*-explicit-*)

  /// Internal. Names a line that is not in C++ source. `line` must never be destroyed.
  explicit constexpr SourceLocation(const FileLocation* line) : foreign_(line) {}

  static constexpr SourceLocation current(
      std::source_location cpp = std::source_location::current()) {
    return cpp;
  }

  constexpr operator std::source_location() const { return cpp_; }  // NOLINT(*-explicit-*)

  constexpr const char* file_name() const {
    return foreign_ != nullptr ? foreign_->file.c_str() : cpp_.file_name();
  }
  constexpr std::uint_least32_t line() const {
    return foreign_ != nullptr ? static_cast<std::uint_least32_t>(foreign_->line) : cpp_.line();
  }
  constexpr std::uint_least32_t column() const { return cpp_.column(); }
  constexpr const char* function_name() const { return cpp_.function_name(); }

 private:
  std::source_location cpp_;
  const FileLocation* foreign_ = nullptr;
};

TUTTI_API FileLocation to_file_location(SourceLocation where);

/// A further location that helps to explain a Diagnostic.
struct Note {
  FileLocation place{};
  std::string message{};
};

enum class Severity : std::uint8_t { error, warning };

/// An error or a warning: what is wrong and where, related locations, and a suggested fix (`help`).
struct Diagnostic {
  Severity severity = Severity::error;
  FileLocation place{};
  std::string message{};
  std::vector<Note> notes{};
  std::string help{};
};

/// Formats a diagnostic as a compiler would ("file:line: error: ..."), with no final newline.
TUTTI_API std::string to_string(const Diagnostic& diagnostic);

/// The base class of tutti's exceptions. `what()` returns the formatted diagnostics.
class TUTTI_API Error : public std::runtime_error {
 public:
  explicit Error(std::vector<Diagnostic> diagnostics);
  explicit Error(const Diagnostic& diagnostic);
  explicit Error(std::string message, std::string help = {});

  const std::vector<Diagnostic>& diagnostics() const { return *diagnostics_; }

 private:
  std::shared_ptr<const std::vector<Diagnostic>>
      diagnostics_;  // shared, so that copying cannot throw
};

/// A program, a schedule or a result is wrong.
class TUTTI_API ProgramError : public Error {
 public:
  using Error::Error;
};

/// An argument is invalid, or an input file cannot be read.
class TUTTI_API UsageError : public Error {
 public:
  using Error::Error;
};

/// The system failed: for example, a missing GPU, a lost peer, a timeout or a full disk.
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
