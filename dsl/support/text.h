// Parses and formats the names, numbers and sizes in command lines and messages.
#pragma once

#include <tutti/dsl/api.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

/// Compares two strings, ignoring ASCII case.
bool equals_ignore_case(std::string_view a, std::string_view b);

/// Returns the index of `text` in `names`, ignoring case, or nullopt.
TUTTI_PRIVATE_API std::optional<int> find_name(std::span<const std::string_view> names,
                                               std::string_view text);

/// Returns the name with the smallest edit distance to `text`, or nullopt if no name is close
/// enough for `text` to be a typo of it.
std::optional<std::string_view> nearest_name(std::span<const std::string_view> names,
                                             std::string_view text);

/// Returns the help for an unknown name: "did you mean 'x'?" if one of `names` is close to `text`,
/// or else a list of all the names.
TUTTI_PRIVATE_API std::string suggest(std::span<const std::string_view> names,
                                      std::string_view text);

/// Returns the index of `text` in `names`, ignoring case. Throws a UsageError ("unknown <what>")
/// with a suggestion if there is no match.
TUTTI_PRIVATE_API int parse_choice(std::string_view what, std::span<const std::string_view> names,
                                   std::string_view text);

TUTTI_PRIVATE_API std::string_view trim(std::string_view text);

/// Parses a decimal integer with optional surrounding whitespace. Returns nullopt on failure.
TUTTI_PRIVATE_API std::optional<std::int64_t> parse_integer(std::string_view text);

/// Parses "true", "false", "1" or "0". Throws a UsageError that names `what` for any other text.
TUTTI_PRIVATE_API bool parse_bool(std::string_view what, std::string_view text);

/// Parses a size in bytes, such as "4096", "64K", "1MiB" or "1.5G". All suffixes are powers of
/// 1024. Throws a UsageError that names `what` if the text is not a valid size.
TUTTI_PRIVATE_API std::int64_t parse_size(std::string_view what, std::string_view text);

/// Formats a size in the largest unit that divides it exactly: "8 MiB", or "8000001 bytes".
TUTTI_PRIVATE_API std::string format_size(std::int64_t bytes);

/// Replaces each control character with an escape such as \u001b, so that a terminal shows a
/// user's text and does not act on it. Characters in `kept` stay. JSON remains valid.
TUTTI_PRIVATE_API std::string escape_controls(std::string_view text, std::string_view kept = {});

/// Returns why an XML file cannot hold `name`, if it cannot.
std::optional<std::string> find_name_error(std::string_view name);

/// Formats a count with its noun: "1 rank", "2 ranks".
TUTTI_PRIVATE_API std::string pluralize(std::int64_t count, std::string_view noun);

/// Formats numbers as sorted ranges: "0-7, 12". After `max_runs` ranges, ends with "and N more",
/// where N counts the numbers that are left out.
TUTTI_PRIVATE_API std::string format_runs(std::vector<int> numbers, std::size_t max_runs = 8);

/// Formats a set of ranks: "rank 3", "ranks 0-7, 12".
TUTTI_PRIVATE_API std::string format_ranks(const std::vector<int>& ranks);

/// Formats a range of chunks with an exclusive end: "input[3]", "input[2:4]".
std::string format_range(std::string_view buffer, std::int64_t index, std::int64_t count = 1);

}  // namespace tutti
