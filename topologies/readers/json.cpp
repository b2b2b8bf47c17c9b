#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>
#include <tutti/topologies/explain.h>
#include <tutti/topologies/readers/json_document.h>
#include <tutti/topologies/readers/readers.h>

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>

namespace tutti {
namespace {

using Node = JsonDocument::Node;

constexpr std::array<std::string_view, 5> file_keys{"name", "ranks", "nodes", "switches", "links"};
constexpr std::array<std::string_view, 6> link_keys{"from",    "to",     "bandwidth",
                                                    "latency", "duplex", "kind"};

/// To skip a misspelt key would be to read another machine than was meant. Text is a remark. The
/// file itself may have more keys, such as those that `tutti topology` adds.
void refuse_strange_keys(const Node& object, std::span<const std::string_view> known,
                         bool is_file) {
  for (const auto& item : object.value().items()) {
    const std::string& key = item.key();
    if (item.value().is_string() || item.value().is_null() || std::ranges::count(known, key) > 0)
      continue;
    const std::optional<std::string_view> meant = nearest_name(known, key);
    if (!is_file || (meant && !object.value().contains(std::string(*meant))))
      object.at(key).fail("is not a known key", suggest(known, key));
  }
}

class Reader {
 public:
  TopologyDesc read(const Node& root, const std::string& file) && {
    const std::optional<Node> name = root.find("name");
    refuse_strange_keys(root, file_keys, /*is_file=*/true);
    plan_.name = name ? name->text() : std::filesystem::path(file).stem().string();
    plan_.ranks = root.at("ranks").integer(1, limits::ranks);
    if (const auto nodes = root.find("nodes")) read_nodes(*nodes);
    if (const auto switches = root.find("switches"))
      for (const Node& entry : switches->elements()) read_switch(entry);
    const Node links = root.at("links");
    for (const Node& entry : links.elements()) read_link(entry);

    if (const auto gap = find_gap(Topology(plan_)))
      links.fail(to_string(*gap),
                 R"(add a link, or "duplex": true where one is meant to go both ways)");
    return std::move(plan_);
  }

 private:
  void read_nodes(const Node& nodes) {
    std::vector<int> node_of(plan_.ranks, none);
    for (const Node& node : nodes.elements()) {
      std::vector<int>& ranks = plan_.nodes.emplace_back();
      for (const Node& entry : node.elements()) {
        const int rank = ranks.emplace_back(entry.integer(0, plan_.ranks - 1));
        if (node_of[rank] != none)
          entry.fail(fmt::format("is rank {}, which is in nodes[{}] already", rank, node_of[rank]));
        node_of[rank] = length(plan_.nodes) - 1;
      }
      if (ranks.empty()) node.fail("has no ranks");
    }
    if (const auto lost = std::ranges::find(node_of, none);
        lost != node_of.end() && !plan_.nodes.empty())
      nodes.fail(fmt::format("leave out rank {}", lost - node_of.begin()),
                 "put each rank in one node");
  }

  void read_switch(const Node& entry) {
    if (length(plan_.switches) == limits::switches)
      entry.fail(fmt::format("is past the limit of {} switches", limits::switches));
    if (!switches_.emplace(entry.text(), plan_.add_switch(entry.text())).second)
      entry.fail(fmt::format("is a second switch named '{}'", entry.text()));
  }

  int read_vertex(const Node& end) const {
    if (!end.value().is_string()) return end.integer(0, plan_.ranks - 1);
    if (const auto found = switches_.find(end.text()); found != switches_.end())
      return found->second;
    const std::vector<std::string_view> names(plan_.switches.begin(), plan_.switches.end());
    std::string help = R"(list it under "switches")";
    if (parse_integer(end.text()))
      help = "write a rank as a number, with no quotes";
    else if (nearest_name(names, end.text()))
      help = suggest(names, end.text());
    end.fail(fmt::format("is '{}', which is no switch", end.text()), help);
  }

  static double read_figure(const Node& figure, double least, std::string_view unit) {
    const double number = figure.number();
    if (number < least || number > limits::max_bandwidth)
      figure.fail(fmt::format("is {}, but must be from {} to {} {}", number, least,
                              limits::max_bandwidth, unit));
    return number;
  }

  void read_link(const Node& entry) {
    const std::optional<Node> duplex = entry.find("duplex");
    refuse_strange_keys(entry, link_keys, /*is_file=*/false);
    Link link{.from = read_vertex(entry.at("from")),
              .to = read_vertex(entry.at("to")),
              .bandwidth = read_figure(entry.at("bandwidth"), limits::min_bandwidth, "GB/s")};
    if (link.from == link.to) entry.fail("ends where it starts");
    if (const auto latency = entry.find("latency"))
      link.latency = read_figure(*latency, 0, "microseconds");
    if (const auto kind = entry.find("kind")) {
      const std::optional<int> known = find_name(link_kind_names, kind->text());
      if (!known)
        kind->fail(fmt::format("is '{}', which is no kind of link", kind->text()),
                   suggest(link_kind_names, kind->text()));
      link.kind = static_cast<LinkKind>(*known);
    }
    plan_.links.push_back(link);
    if (duplex && duplex->truth()) plan_.links.push_back(link.reversed());
    if (length(plan_.links) > limits::links)
      entry.fail(fmt::format("is past the limit of {} links", limits::links));
  }

  TopologyDesc plan_;
  std::map<std::string, int> switches_;  // their vertices
};

}  // namespace

TopologyDesc parse_topology_json(std::string_view text, const std::string& file) {
  const JsonDocument document(text, file);
  return Reader().read(document.root(), file);
}

}  // namespace tutti
