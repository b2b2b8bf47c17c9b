// Checks an enum value that has come through the public interface, where a cast can make any value.
#pragma once

#include <tutti/dsl/error.h>

#include <array>
#include <optional>

namespace tutti {

/// Returns `value`. Throws a UsageError unless it indexes `names`. `type` is the name of the enum.
template <class Enum, std::size_t count>
Enum checked_enumerator(Enum value, const std::array<std::string_view, count>& names,
                        std::string_view type) {
  const auto number = static_cast<std::size_t>(value);
  if (number < count) return value;
  std::string help = "its values are";
  for (const std::string_view name : names) (help += name == names[0] ? " " : ", ") += name;
  throw UsageError(std::to_string(number) + " is not a value of " + std::string(type), help);
}

}  // namespace tutti
