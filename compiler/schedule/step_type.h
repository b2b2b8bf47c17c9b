// The step types of an MSCCL schedule, and the buffers that steps address.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tutti {

enum class BufferKind : std::uint8_t { input, output, scratch };

inline constexpr std::array<std::string_view, 3> buffer_names{"input", "output", "scratch"};

constexpr std::string_view name(BufferKind buffer) {
  return buffer_names[static_cast<int>(buffer)];
}

/// The first chunk of a range, on the step's own rank.
struct Address {
  BufferKind buffer = BufferKind::input;
  int offset = 0;

  bool operator==(const Address&) const = default;
};

/// The names are those of MSCCL XML: s is send, r is receive, a second r is reduce, and c is copy.
/// Below, m is the incoming message, and + is the call's reduction.
enum class StepType : std::uint8_t {
  s,     ///< Sends src.
  r,     ///< dst = m.
  rcs,   ///< dst = m, and sends it.
  rrc,   ///< dst = m + src.
  rrs,   ///< Sends m + src.
  rrcs,  ///< dst = m + src, and sends it.
  cpy,   ///< dst = src.
  re,    ///< dst = dst + src.
  nop,   ///< Only waits.
};

inline constexpr std::array<std::string_view, 9> step_type_names{"s",    "r",   "rcs", "rrc", "rrs",
                                                                 "rrcs", "cpy", "re",  "nop"};

constexpr std::string_view name(StepType type) { return step_type_names[static_cast<int>(type)]; }

template <StepType... types>
constexpr bool is_one_of(StepType type) {
  return ((type == types) || ...);
}

constexpr bool receives(StepType type) {
  using enum StepType;
  return is_one_of<r, rcs, rrc, rrs, rrcs>(type);
}

constexpr bool sends(StepType type) {
  using enum StepType;
  return is_one_of<s, rcs, rrs, rrcs>(type);
}

constexpr bool reads_src(StepType type) {
  using enum StepType;
  return is_one_of<s, rrc, rrs, rrcs, cpy, re>(type);
}

constexpr bool writes_dst(StepType type) {
  using enum StepType;
  return is_one_of<r, rcs, rrc, rrcs, cpy, re>(type);
}

constexpr bool reduces(StepType type) {
  using enum StepType;
  return is_one_of<rrc, rrs, rrcs, re>(type);
}

}  // namespace tutti
