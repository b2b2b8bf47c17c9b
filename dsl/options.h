#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tutti {

/// How a GPU runtime frames messages. It sets the depth of the FIFOs and the size of their slots.
enum class Protocol : std::uint8_t { simple, ll, ll128 };

inline constexpr std::array<std::string_view, 3> protocol_names{"Simple", "LL", "LL128"};

constexpr std::string_view name(Protocol protocol) {
  return protocol_names[static_cast<int>(protocol)];
}

/// The runtime that a schedule must load in. `tutti` is the same format with no limits on size.
enum class Target : std::uint8_t { tutti, msccl, azure, rccl };

inline constexpr std::array<std::string_view, 4> target_names{"tutti", "msccl", "azure", "rccl"};

constexpr std::string_view name(Target target) { return target_names[static_cast<int>(target)]; }

/// What the caller leaves unset comes from the program's defaults, and then from those named here.
struct CompileOptions {
  /// What the schedule calls itself. The collective's name.
  std::optional<std::string> name{};
  /// Copies of the program that run side by side, each on its own share of every chunk. 1.
  std::optional<int> instances{};
  /// Simple.
  std::optional<Protocol> protocol{};
  /// tutti.
  std::optional<Target> target{};
  /// The sizes for which a runtime should select the schedule. 0 and 1 GiB.
  std::optional<std::int64_t> min_bytes{};
  std::optional<std::int64_t> max_bytes{};
};

}  // namespace tutti
