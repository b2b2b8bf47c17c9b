// Reading and wording the small things that people type: names, numbers and sizes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

bool same_name(std::string_view a, std::string_view b);  ///< Ignores letter case.

std::optional<int> find_name(std::span<const std::string_view> names, std::string_view text);

/// The one of `names` that `text` may be a slip for.
std::optional<std::string_view> nearest_name(std::span<const std::string_view> names,
                                             std::string_view text);

/// "did you mean 'x'?" where one of `names` is near to `text`, and otherwise the whole choice.
std::string suggest(std::span<const std::string_view> names, std::string_view text);

/// The position of `text` in `names`, or a UsageError that calls it an unknown `what`.
int choose(std::string_view what, std::span<const std::string_view> names, std::string_view text);

std::string_view trim(std::string_view text);

/// A whole decimal number, with any spaces around it.
std::optional<std::int64_t> parse_integer(std::string_view text);

/// "true", "false", "1" or "0". A UsageError names `what`.
bool parse_truth(std::string_view what, std::string_view text);

/// "4096", "64K", "1MiB", "1.5G", in powers of 1024. A UsageError names `what`.
std::int64_t parse_size(std::string_view what, std::string_view text);

/// "8 MiB" where that is exact, and otherwise "8000001 bytes".
std::string format_size(std::int64_t bytes);

/// "1 rank", "2 ranks".
std::string pluralize(std::int64_t count, std::string_view noun);

/// "0-7, 12". After `max_runs`, the rest are counted.
std::string format_runs(std::vector<int> numbers, std::size_t max_runs = 8);

/// "rank 3", "ranks 0-7, 12".
std::string format_ranks(const std::vector<int>& ranks);

/// "input[3]", "input[2:4]".
std::string format_range(std::string_view buffer, std::int64_t index, std::int64_t count = 1);

}  // namespace tutti
