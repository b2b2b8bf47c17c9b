#include <tutti/dsl/error.h>
#include <tutti/dsl/support/scanner.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace tutti {
namespace {

/// Quotes `text`, truncated to at most `max_bytes` at a UTF-8 character boundary.
std::string quote_truncated(std::string_view text, std::size_t max_bytes) {
  if (text.size() <= max_bytes) return fmt::format("'{}'", text);
  while (max_bytes > 0 && (text[max_bytes] & 0xc0) == 0x80) --max_bytes;
  return fmt::format("'{}...'", text.substr(0, max_bytes));
}

}  // namespace

std::string_view Scanner::rest() { return rest_ = trim(rest_); }

bool Scanner::at_end() { return rest().empty(); }

bool Scanner::next_is(std::string_view token) {
  return equals_ignore_case(rest().substr(0, token.size()), token);
}

bool Scanner::take(std::string_view token) {
  const bool found = next_is(token);
  if (found) rest_.remove_prefix(token.size());
  return found;
}

void Scanner::expect(std::string_view token) {
  if (!take(token)) fail_expecting(fmt::format("'{}'", token));
}

std::string_view Scanner::take_open_bracket() {
  if (take("(")) return ")";
  return take("[") ? "]" : "";
}

std::string_view Scanner::take_word() {
  const std::string_view text = rest();
  const auto is_in_word = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '.';
  };
  const std::size_t size = std::ranges::find_if_not(text, is_in_word) - text.begin();
  rest_.remove_prefix(size);
  return text.substr(0, size);
}

std::optional<std::int64_t> Scanner::take_integer() {
  const std::string_view text = rest();
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc::invalid_argument) return std::nullopt;
  // INT64_MIN is rejected too, so that callers can negate any result.
  if (error != std::errc() || number == INT64_MIN)
    fail(fmt::format("{} overflows 64 bits", quote_truncated({text.begin(), end}, 30)));
  rest_.remove_prefix(end - text.begin());
  return number;
}

std::int64_t Scanner::expect_integer(std::string_view expected) {
  if (const auto number = take_integer()) return *number;
  fail_expecting(expected);
}

void Scanner::finish(std::string_view closing) {
  expect(closing);
  if (!at_end()) fail_expecting("the end");
}

void Scanner::fail(std::string_view message, std::string help) const {
  throw UsageError(fmt::format("{} {}: {}", what_, quote_truncated(text_, 80), message),
                   std::move(help));
}

void Scanner::fail_expecting(std::string_view expected, std::string help) {
  fail(at_end() ? fmt::format("expected {}, but the text ends", expected)
                : fmt::format("expected {}, but found {}", expected, quote_truncated(rest(), 12)),
       std::move(help));
}

}  // namespace tutti
