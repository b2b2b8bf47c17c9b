// What nearly every test includes.
#pragma once

#include <tutti/dsl/error.h>

#include <doctest/doctest.h>

#include <cstdint>
#include <functional>
#include <ostream>
#include <string>
#include <string_view>

namespace tutti::test {

/// The text of the `E` that `work` throws. Any other exception fails the test.
template <class E>
std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const E& error) {
    return error.what();
  }
  return "nothing was thrown";
}

/// The text with each line of the caller's file, such as "x_test.cpp:12" or "line 12", counted from
/// `first_line`: "+2". So a test can pin a diagnostic wherever the test itself stands.
std::string relative(std::string text, int first_line,
                     SourceLocation where = SourceLocation::current());

/// Every occurrence.
std::string replaced(std::string text, std::string_view old, std::string_view with);

/// Equal to any text that holds it, which lets doctest show both.
struct Containing {
  explicit Containing(std::string text) : part(std::move(text)) {}

  std::string part;

  friend bool operator==(std::string_view text, const Containing& wanted) {
    return text.find(wanted.part) != std::string_view::npos;
  }
  friend std::ostream& operator<<(std::ostream& out, const Containing& wanted) {
    return out << "..." << wanted.part << "...";
  }
};

/// Small and the same everywhere, unlike the standard distributions.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed << 32) {}

  std::uint64_t bits();
  int below(int end) { return static_cast<int>(bits() % end); }
  int between(int least, int most) { return least + below(most - least + 1); }
  bool one_in(int chances) { return below(chances) == 0; }

 private:
  std::uint64_t state_;
};

/// How many cases a seeded test tries: `usual`, or what TUTTI_TRIALS says.
int trials(int usual);

/// A folder that goes away with the test.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

  /// Returns the file's path.
  std::string write(std::string_view name, std::string_view bytes) const;
  std::string read(std::string_view name) const;

  /// The names in it, sorted, with a space after each.
  std::string list(std::string_view subfolder = "") const;

 private:
  std::string path_;
};

}  // namespace tutti::test
