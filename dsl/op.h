// The reduction operations.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tutti {

/// A reduction operation, like `ncclRedOp_t`. The caller chooses it at run time, so one schedule
/// serves every operation.
enum class Op : std::uint8_t { sum, prod, min, max, avg };

inline constexpr std::array<std::string_view, 5> op_names{"sum", "prod", "min", "max", "avg"};

constexpr std::string_view name(Op op) { return op_names[static_cast<int>(op)]; }

}  // namespace tutti
