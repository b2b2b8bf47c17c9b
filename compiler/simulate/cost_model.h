// The simulator's constants for GPU latencies and bandwidths. They are NCCL 2.30's own tuning
// constants for rings. None was fitted to measurements.
#pragma once

#include <tutti/dsl/options.h>
#include <tutti/topologies/routes.h>

#include <array>
#include <optional>

namespace tutti {

struct ProtocolCosts {
  double launch;              ///< The fixed cost of a call, in microseconds.
  std::array<double, 3> hop;  ///< The latency of a send in microseconds, indexed by LinkKind.
  double payload;             ///< The fraction of the bytes sent that is data and not flags.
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
  /// The runtime to model, which sets the maximum size of a message.
  Target target = Target::tutti;
  /// The bandwidth of one thread block, in GB/s.
  std::optional<double> block_bandwidth{};

  /// Returns `block_bandwidth` if it is set. The default is 20 GB/s, or 37 if a rank has a link of
  /// at least 400 GB/s, as an H100 does.
  double block_bandwidth_on(const Topology& topology) const;
};

/// Returns the time from the end of a send to the start of its receive, in microseconds. It is the
/// protocol's constant for the route's kind, or the route's own latency if that is higher.
double hop_latency(const Route& route, Protocol protocol);

/// Returns the bandwidth that a link achieves in practice, in GB/s: 80% of the line rate for an
/// NVLink, and all of it for other kinds. `route` is the kind of the route that uses the link, and
/// applies if the link has no kind of its own.
double usable_bandwidth(const Link& link, LinkKind route);

/// Returns the microseconds that `bytes` take at `bandwidth` GB/s.
constexpr double microseconds(double bytes, double bandwidth) { return bytes / bandwidth / 1e3; }

}  // namespace tutti
