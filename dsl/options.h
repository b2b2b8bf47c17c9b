// The options for compiling a program into a schedule.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tutti {

/// The NCCL protocol with which a GPU runtime frames messages. The protocol determines the depth of
/// the FIFOs and the size of their slots.
enum class Protocol : std::uint8_t { simple, ll, ll128 };

inline constexpr std::array<std::string_view, 3> protocol_names{"Simple", "LL", "LL128"};

constexpr std::string_view name(Protocol protocol) {
  return protocol_names[static_cast<int>(protocol)];
}

/// The runtime that must be able to load the schedule. The target `tutti` uses the same XML format,
/// without the other runtimes' size limits. The target `mscclpp` is MSCCL++, which loads a JSON
/// execution plan instead.
enum class Target : std::uint8_t { tutti, msccl, azure, rccl, mscclpp };

inline constexpr std::array<std::string_view, 5> target_names{"tutti", "msccl", "azure", "rccl",
                                                              "mscclpp"};

constexpr std::string_view name(Target target) { return target_names[static_cast<int>(target)]; }

/// An option that the caller leaves unset comes from `Program::defaults`. If it is unset there too,
/// the default given below applies.
struct CompileOptions {
  /// The schedule's name. Defaults to the collective's name.
  std::optional<std::string> name{};
  /// The number of copies of the program that run in parallel, each on its own share of every
  /// chunk. Defaults to 1.
  std::optional<int> instances{};
  /// Defaults to `Protocol::simple`.
  std::optional<Protocol> protocol{};
  /// Defaults to `Target::tutti`.
  std::optional<Target> target{};
  /// A runtime should select the schedule when the size of a call's larger buffer is in this range.
  /// The defaults are 0 and 1 GiB. A `max_bytes` of 0 means no upper limit, except for the target
  /// `msccl`, where it is an error.
  std::optional<std::int64_t> min_bytes{};
  std::optional<std::int64_t> max_bytes{};
};

}  // namespace tutti
