// A machine: ranks in nodes, switches, and the links among them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

enum class LinkKind : std::uint8_t { nvlink, pcie, network };

inline constexpr std::array<std::string_view, 3> link_kind_names{"nvlink", "pcie", "network"};

constexpr std::string_view name(LinkKind kind) { return link_kind_names[static_cast<int>(kind)]; }

/// One direction of a link. Its ends are vertices: the ranks, and after them the switches.
struct Link {
  int from = 0;
  int to = 0;
  double bandwidth = 0;  ///< GB/s.
  double latency = 0;    ///< Microseconds.
  std::optional<LinkKind> kind{};

  Link between(int a, int b) const { return {a, b, bandwidth, latency, kind}; }
  Link reversed() const { return between(to, from); }
  bool operator==(const Link&) const = default;
};

/// What a Topology is made from.
struct Blueprint {
  std::string name{};
  int ranks = 0;
  std::vector<std::vector<int>> nodes{};  ///< The ranks of each. Empty for one node.
  std::vector<std::string> switches{};
  std::vector<Link> links{};  ///< Those with the same ends add up.
  /// A link like this between every two ranks of a node, which `links` then leaves out.
  std::optional<Link> all_pairs{};

  /// Returns its vertex.
  int add_switch(std::string switch_name);
  void add_duplex(const Link& link);
};

class Topology {
 public:
  /// Throws a UsageError where the blueprint makes no sense.
  explicit Topology(Blueprint blueprint);

  const std::string& name() const { return plan_.name; }
  int ranks() const { return plan_.ranks; }

  /// The ranks of each node.
  const std::vector<std::vector<int>>& nodes() const { return plan_.nodes; }
  int node_of(int rank) const { return node_of_.at(rank); }

  /// Whether one rank can send to another: over a link, or by way of switches only.
  bool linked(int from, int to) const;

  /// The ranks that `rank` can send to, ascending.
  std::vector<int> peers(int rank) const;

  /// With its nodes filled in, and its links merged and sorted by their ends.
  const Blueprint& blueprint() const { return plan_; }

  int vertices() const { return ranks() + static_cast<int>(plan_.switches.size()); }

  /// The link that joins two vertices with nothing between them.
  std::optional<Link> link(int from, int to) const;

  /// The links out of a vertex, without those of `all_pairs`.
  std::span<const Link> links_from(int vertex) const;

  /// Every link, those of `all_pairs` too. Throws a UsageError if there are too many to list.
  std::vector<Link> links() const;

 private:
  using RankSet = std::vector<std::uint64_t>;

  void settle_nodes();
  void settle_links();
  void follow_switches();
  bool is_in_all_pairs(int from, int to) const;
  std::span<const Link> ports_of(int vertex) const;

  Blueprint plan_;
  std::vector<int> node_of_;
  std::vector<int> first_links_;  // by vertex, and then the number of links
  std::vector<RankSet> reach_;    // by switch: the ranks that it leads to
};

}  // namespace tutti
