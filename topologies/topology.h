// A machine: ranks in nodes, switches, and the links among them.
#pragma once

#include <tutti/dsl/api.h>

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
struct TUTTI_API TopologyDesc {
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

class TUTTI_API Topology {
 public:
  /// Throws a UsageError where the blueprint makes no sense.
  explicit Topology(TopologyDesc desc);

  const std::string& name() const { return desc_.name; }
  int ranks() const { return desc_.ranks; }

  /// The ranks of each node.
  const std::vector<std::vector<int>>& nodes() const { return desc_.nodes; }
  int node_of(int rank) const { return node_of_.at(rank); }

  /// Whether one rank can send to another: over a link, or by way of switches only.
  bool linked(int from, int to) const;

  /// The ranks that `rank` can send to, ascending.
  std::vector<int> peers(int rank) const;

  /// With its nodes filled in, and its links merged and sorted by their ends.
  const TopologyDesc& desc() const { return desc_; }

  int vertices() const { return ranks() + static_cast<int>(desc_.switches.size()); }

  /// The link that joins two vertices with nothing between them.
  std::optional<Link> link(int from, int to) const;

  /// The links out of a vertex, without those of `all_pairs`.
  std::span<const Link> links_from(int vertex) const;

  /// Every link, those of `all_pairs` too. Throws a UsageError if there are too many to list.
  std::vector<Link> links() const;

  // An alias for the name in release 0.1.
  const TopologyDesc& blueprint() const { return desc(); }

 private:
  using RankSet = std::vector<std::uint64_t>;

  void resolve_nodes();
  void resolve_links();
  void follow_switches();
  bool is_in_all_pairs(int from, int to) const;
  std::span<const Link> ports_of(int vertex) const;

  TopologyDesc desc_;
  std::vector<int> node_of_;
  std::vector<int> first_links_;  // by vertex, and then the number of links
  std::vector<RankSet> reach_;    // by switch: the ranks that it leads to
};

// An alias for the name in release 0.1.
using Blueprint = TopologyDesc;

}  // namespace tutti
