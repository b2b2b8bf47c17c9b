// A tokenizer for the one-line notations of shapes, meshes, placements and slices. The scanner
// skips whitespace between tokens, and matches tokens without regard to case.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tutti {

/// A `take` function consumes its token only if the token is next. An `expect` function throws a
/// UsageError if its token is not next.
class Scanner {
 public:
  /// `what` names the text in errors, such as "shape". Both strings must outlive the scanner.
  Scanner(std::string_view what, std::string_view text) : what_(what), text_(text), rest_(text) {}

  bool at_end();
  bool next_is(std::string_view token);  ///< Does not consume the token.
  bool take(std::string_view token);
  void expect(std::string_view token);

  /// Consumes a "(" or a "[", and returns the matching closing bracket. Returns "" if neither is
  /// next.
  std::string_view take_open_bracket();

  /// Consumes and returns a run of letters, underscores and dots, which may be empty.
  std::string_view take_word();

  std::optional<std::int64_t> take_integer();
  std::int64_t expect_integer(std::string_view expected);

  /// Expects `closing`, and then the end of the text.
  void finish(std::string_view closing = {});

  /// Both functions throw a UsageError that quotes the text.
  [[noreturn]] void fail(std::string_view message, std::string help = {}) const;
  [[noreturn]] void fail_expecting(std::string_view expected, std::string help = {});

 private:
  std::string_view rest();

  std::string_view what_;
  std::string_view text_;
  std::string_view rest_;
};

}  // namespace tutti
