// What things cost on a GPU. These are NCCL 2.30's own constants for rings, and none was fitted.
#pragma once

#include <tutti/dsl/options.h>
#include <tutti/topologies/routes.h>

#include <array>
#include <optional>

namespace tutti {

struct ProtocolCosts {
  double launch;              ///< Microseconds.
  std::array<double, 3> hop;  ///< Microseconds, by LinkKind.
  double payload;             ///< The share of what it moves that is data, and not flags.
};

constexpr ProtocolCosts costs_of(Protocol protocol) {
  constexpr std::array<ProtocolCosts, protocol_names.size()> costs{{
      {.launch = 8.4, .hop = {3.4, 5.7, 14}, .payload = 1},
      {.launch = 6.6, .hop = {0.6, 1.0, 2.7}, .payload = 0.5},
      {.launch = 14, .hop = {1.9, 2.5, 4.0}, .payload = 0.92},
  }};
  return costs[static_cast<int>(protocol)];
}

struct CostModel {
  /// The runtime whose sizes of message count.
  Target target = Target::tutti;
  /// What one thread block moves, in GB/s. By default 20, or 37 where a link has an H100's speed.
  std::optional<double> block_bandwidth{};

  double block_bandwidth_on(const Topology& topology) const;
};

/// From the end of a send to the start of its receive, in microseconds.
double hop_latency(const Route& route, Protocol protocol);

/// What a link on a route of that kind carries in practice, in GB/s.
double usable_bandwidth(const Link& link, LinkKind route);

/// How long `bytes` take at `bandwidth` GB/s.
constexpr double microseconds(double bytes, double bandwidth) { return bytes / bandwidth / 1e3; }

}  // namespace tutti
