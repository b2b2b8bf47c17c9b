// The reduction operations.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tutti {

/// A reduction operation, like `ncclRedOp_t`. The caller chooses it at run time, so one schedule
/// serves every operation. band, bor and bxor are the bitwise and, or and exclusive or.
enum class Op : std::uint8_t { sum, prod, min, max, avg, band, bor, bxor };

/// Indexed by Op.
inline constexpr std::array<std::string_view, 8> op_names{"sum", "prod", "min", "max",
                                                          "avg", "band", "bor", "bxor"};

/// Returns "invalid" for a value that is not an enumerator.
constexpr std::string_view name(Op op) {
  return op <= Op::bxor ? op_names[static_cast<int>(op)] : "invalid";
}

constexpr bool is_bitwise(Op op) { return op == Op::band || op == Op::bor || op == Op::bxor; }

}  // namespace tutti
