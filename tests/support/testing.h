// Utilities that nearly every test uses: doctest, error and substring matchers, a seeded random
// number generator and temporary folders.
#pragma once

#include <tutti/dsl/error.h>

#include <doctest/doctest.h>

#include <cstdint>
#include <functional>
#include <ostream>
#include <string>
#include <string_view>

namespace tutti::test {

/// Returns the message of the `E` that `work` throws, or "nothing was thrown". Any other exception
/// propagates and fails the test.
template <class E>
std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const E& error) {
    return error.what();
  }
  return "nothing was thrown";
}

/// Returns `text` with each line reference, such as "x_test.cpp:12" for the caller's file or "line
/// 12", replaced by its offset from `first_line`, such as "+2". A test can then compare a
/// diagnostic exactly, wherever the test is in its file.
std::string with_relative_lines(std::string text, int first_line,
                                SourceLocation where = SourceLocation::current());

/// Returns `text` with every occurrence of `old` replaced by `with`.
std::string replaced(std::string text, std::string_view old, std::string_view with);

/// A substring matcher: `CHECK(text == Containing("x"))`. On failure doctest prints both strings.
struct Containing {
  explicit Containing(std::string text) : part(std::move(text)) {}

  std::string part;

  friend bool operator==(std::string_view text, const Containing& matcher) {
    return text.find(matcher.part) != std::string_view::npos;
  }
  friend std::ostream& operator<<(std::ostream& out, const Containing& matcher) {
    return out << "..." << matcher.part << "...";
  }
};

/// A seeded random number generator. Unlike the standard distributions, it gives the same sequence
/// with every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed << 32) {}

  std::uint64_t bits();
  /// Returns a number in [0, end).
  int below(int end) { return static_cast<int>(bits() % end); }
  /// Returns a number in [min, max].
  int between(int min, int max) { return min + below(max - min + 1); }
  bool one_in(int chances) { return below(chances) == 0; }

 private:
  std::uint64_t state_;
};

/// Returns how many cases a seeded test should try: TUTTI_TRIALS if it is set, or else `usual`.
/// Fails the test if TUTTI_TRIALS is set to anything but an integer from 1 to 1,000,000,000.
int trials(int usual);

/// A temporary folder, which the destructor deletes with its contents.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

  /// Writes a file, creating its parent folders, and returns its path.
  std::string write(std::string_view name, std::string_view bytes) const;
  std::string read(std::string_view name) const;

  /// Returns the sorted names of the entries in `subfolder`, each followed by a space.
  std::string list(std::string_view subfolder = "") const;

 private:
  std::string path_;
};

}  // namespace tutti::test
