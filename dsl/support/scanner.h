// Reads a one-line notation from left to right. Spaces between tokens mean nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tutti {

class Scanner {
 public:
  /// `what` names the text in errors: "shape".
  Scanner(std::string_view what, std::string_view text) : what_(what), text_(text), rest_(text) {}

  bool at_end();
  bool sees(std::string_view token);  ///< Ignores letter case, as `take` does.
  bool take(std::string_view token);
  void expect(std::string_view token);

  /// Takes a "(" or a "[", and gives what closes it. Empty if neither is next.
  std::string_view take_opening();

  /// Letters, underscores and dots. Empty if none is next.
  std::string_view take_word();

  std::optional<std::int64_t> take_integer();
  std::int64_t expect_integer(std::string_view wanted);

  /// Takes `closing`, and then there must be no more.
  void finish(std::string_view closing = {});

  /// Each of these throws a UsageError that quotes the text.
  [[noreturn]] void fail(std::string_view fault, std::string help = {}) const;
  [[noreturn]] void fail_expecting(std::string_view wanted, std::string help = {});

 private:
  std::string_view rest();

  std::string_view what_;
  std::string_view text_;
  std::string_view rest_;
};

}  // namespace tutti
