#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

/// One direction of a link.
struct Link {
  int from = 0;
  int to = 0;
  double bandwidth = 0;  ///< GB/s.
  double latency = 0;    ///< Microseconds.

  bool operator==(const Link&) const = default;
};

/// A machine: its ranks, and which of them can send to which.
class Topology {
 public:
  Topology(std::string name, int ranks, std::vector<Link> links);

  /// Every pair is linked alike. It stores no links, so its size does not grow with the ranks.
  static Topology complete(std::string name, int ranks, double bandwidth, double latency);

  const std::string& name() const { return name_; }
  int ranks() const { return ranks_; }

  std::optional<Link> link(int from, int to) const;
  bool linked(int from, int to) const { return link(from, to).has_value(); }

 private:
  std::string name_;
  int ranks_;
  std::vector<Link> links_;  // by `from`, then `to`
  std::optional<Link> every_link_;
};

/// `full:N`: every rank is linked to every other.
Topology full(int ranks);

/// Azure's NDv2 and NVIDIA's DGX-1: eight V100s in an NVLink cube mesh.
Topology ndv2();

/// A built-in topology by the name that the command line uses, or a UsageError.
Topology find_topology(std::string_view name);

}  // namespace tutti
