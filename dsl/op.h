#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tutti {

/// What a reduction computes. It is chosen when a schedule runs, never by the schedule.
enum class Op : std::uint8_t { sum, prod, min, max, avg };

inline constexpr std::array<std::string_view, 5> op_names{"sum", "prod", "min", "max", "avg"};

constexpr std::string_view name(Op op) { return op_names[static_cast<int>(op)]; }

}  // namespace tutti
