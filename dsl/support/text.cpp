#include <tutti/dsl/error.h>
#include <tutti/dsl/support/json_document.h>
#include <tutti/dsl/support/text.h>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

namespace tutti {
namespace {

constexpr std::array<std::string_view, 5> size_units{"B", "KiB", "MiB", "GiB", "TiB"};

char to_lower_ascii(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

/// Returns the Levenshtein distance, ignoring case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t replace =
          diagonal + (to_lower_ascii(letter) == to_lower_ascii(b[j]) ? 0 : 1);
      diagonal = std::exchange(row[j + 1], std::min({replace, row[j] + 1, row[j + 1] + 1}));
    }
  }
  return row.back();
}

std::optional<int> power_of_1024(std::string_view suffix) {
  if (suffix.empty()) return 0;
  for (int power = 0; power < std::ssize(size_units); ++power) {
    const std::string letter(size_units[power].substr(0, 1));
    if (equals_ignore_case(suffix, size_units[power]) || equals_ignore_case(suffix, letter) ||
        (power > 0 && equals_ignore_case(suffix, letter + "B")))
      return power;
  }
  return std::nullopt;
}

}  // namespace

bool equals_ignore_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, to_lower_ascii, to_lower_ascii);
}

std::optional<int> find_name(std::span<const std::string_view> names, std::string_view text) {
  for (int i = 0; i < std::ssize(names); ++i)
    if (equals_ignore_case(names[i], text)) return i;
  return std::nullopt;
}

std::optional<std::string_view> nearest_name(std::span<const std::string_view> names,
                                             std::string_view text) {
  constexpr std::size_t max_name_length = 256;  // the edit distance takes quadratic time
  if (names.empty() || text.size() > max_name_length) return std::nullopt;
  const std::string_view nearest = *std::ranges::min_element(
      names, {}, [&](std::string_view name) { return edit_distance(name, text); });
  if (2 * edit_distance(nearest, text) > std::max(nearest.size(), text.size())) return std::nullopt;
  return nearest;
}

std::string suggest(std::span<const std::string_view> names, std::string_view text) {
  if (names.empty()) return "there are none to choose from";
  if (const auto nearest = nearest_name(names, text))
    return fmt::format("did you mean '{}'?", *nearest);
  return fmt::format("choose from {}", fmt::join(names, ", "));
}

int parse_choice(std::string_view what, std::span<const std::string_view> names,
                 std::string_view text) {
  if (const auto found = find_name(names, text)) return *found;
  throw UsageError(fmt::format("unknown {} '{}'", what, text), suggest(names, text));
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(spaces), text.size()));
  return text.substr(0, text.find_last_not_of(spaces) + 1);
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  text = trim(text);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

bool parse_bool(std::string_view what, std::string_view text) {
  constexpr std::array<std::string_view, 4> spellings{"false", "true", "0", "1"};
  const auto found = find_name(spellings, trim(text));
  if (!found) throw UsageError(fmt::format("{} is true or false, not '{}'", what, text));
  return *found % 2 == 1;
}

std::int64_t parse_size(std::string_view what, std::string_view text) {
  constexpr double max_exact = 0x1p53;  // a double holds every integer up to here
  const std::string_view trimmed = trim(text);
  double number = 0;
  const auto [end, error] = std::from_chars(trimmed.begin(), trimmed.end(), number);
  const auto power = power_of_1024(trim({end, trimmed.end()}));
  const double size = std::ldexp(number, 10 * power.value_or(0));
  if (error != std::errc() || !power || size < 0 || size != std::floor(size))
    throw UsageError(fmt::format("{}: '{}' is not a size", what, text),
                     "write a whole number, with a suffix if you like: 4096, 64K, 1MiB, 1G");
  if (size >= max_exact) throw UsageError(fmt::format("{}: '{}' is too large", what, text));
  return static_cast<std::int64_t>(size);
}

std::string format_size(std::int64_t bytes) {
  int power = 0;
  for (; bytes != 0 && bytes % 1024 == 0 && power + 1 < std::ssize(size_units); ++power)
    bytes /= 1024;
  return power == 0 ? pluralize(bytes, "byte") : fmt::format("{} {}", bytes, size_units[power]);
}

std::string escape_controls(std::string_view text, std::string_view kept) {
  std::string escaped;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    // UTF-8 has the controls from U+0080 to U+009F as 0xc2 and then that number.
    const bool ends_c1_control = byte >= 0x80 && byte < 0xa0 && escaped.ends_with('\xc2');
    if (ends_c1_control) escaped.pop_back();
    if ((byte < 0x20 && kept.find(character) == std::string_view::npos) || byte == 0x7f ||
        ends_c1_control)
      escaped += fmt::format("\\u{:04x}", byte);
    else
      escaped += character;
  }
  return escaped;
}

std::optional<std::string> find_name_error(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  const std::string quoted = to_json_string(std::string(name));
  if (!is_utf8(name)) return fmt::format("the name {} is not UTF-8", quoted);
  if (escape_controls(name, "\t\n\r") != name || has("\ufffe") || has("\uffff"))
    return fmt::format("the name {} has a control character, which XML does not allow", quoted);
  return std::nullopt;
}

std::string pluralize(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_runs(std::vector<int> numbers, std::size_t max_runs) {
  std::ranges::sort(numbers);
  std::string text;
  for (std::size_t first = 0, last = 0, runs = 0; first < numbers.size(); first = ++last) {
    if (runs++ == max_runs) return text + fmt::format(" and {} more", numbers.size() - first);
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    text += fmt::format("{}{}", first > 0 ? ", " : "", numbers[first]);
    if (last > first) text += fmt::format("-{}", numbers[last]);
  }
  return text;
}

std::string format_ranks(const std::vector<int>& ranks) {
  return (ranks.size() == 1 ? "rank " : "ranks ") + format_runs(ranks);
}

std::string format_range(std::string_view buffer, std::int64_t index, std::int64_t count) {
  return count == 1 ? fmt::format("{}[{}]", buffer, index)
                    : fmt::format("{}[{}:{}]", buffer, index, index + count);
}

}  // namespace tutti
