#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/console.h>
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/progress_line.h>
#include <tutti/topologies/bounds.h>
#include <tutti/topologies/explain.h>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace tutti::cli {
namespace {

struct Survey {
  Topology topology;
  int root = 0;
  std::optional<Bound> allgather{};
  std::optional<Bound> broadcast{};
  std::optional<Bound> alltoall{};

  const std::vector<std::string>& switches() const { return topology.desc().switches; }

  Json end(int vertex) const {
    return vertex < topology.ranks() ? Json(vertex) : Json(switches()[vertex - topology.ranks()]);
  }

  std::string label(int vertex) const { return vertex_name(topology, vertex); }

  /// Calls `visit` with each link, and whether it stands for the same link backwards too.
  template <class Visit>
  void for_each_cable(Visit visit) const {
    for (const Link& link : topology.links())
      if (const bool duplex = topology.link(link.to, link.from) == link.reversed();
          !duplex || link.from < link.to)
        visit(link, duplex);
  }
};

Survey survey(const TopologyCommandArguments& arguments) {
  const ProgressLine progress("finding the bounds");
  Survey result{.topology = topology_of(arguments.topology),
                .root = integer_flag("--root", arguments.root).value_or(0)};
  result.broadcast = broadcast_bound(result.topology, result.root);
  result.allgather = allgather_bound(result.topology);
  result.alltoall = alltoall_bound(result.topology);
  return result;
}

void add_bound(Json& object, const std::string& collective, const Survey& survey,
               const std::optional<Bound>& bound) {
  object[collective + "_algbw"] = bound ? Json(bound->algbw) : Json();
  Json& cut = object[collective + "_cut"];
  if (!bound) return;
  for (const int vertex : bound->inside) cut["inside"].push_back(survey.end(vertex));
  cut["bandwidth"] = bound->cut_bandwidth;
}

Json to_json(const Survey& survey) {
  Json links = Json::array();
  survey.for_each_cable([&](const Link& link, bool duplex) {
    links.push_back({{"from", survey.end(link.from)},
                     {"to", survey.end(link.to)},
                     {"bandwidth", link.bandwidth},
                     {"latency", link.latency},
                     {"duplex", duplex}});
    if (link.kind) links.back()["kind"] = name(*link.kind);
  });
  Json object{{"name", survey.topology.name()},
              {"ranks", survey.topology.ranks()},
              {"nodes", survey.topology.nodes()},
              {"switches", survey.switches()}};
  add_bound(object, "allgather", survey, survey.allgather);
  add_bound(object, "broadcast", survey, survey.broadcast);
  add_bound(object, "alltoall", survey, survey.alltoall);
  object["links"] = std::move(links);  // last, since the object copies its values as it grows
  return object;
}

/// The first few, and the number of the rest.
std::string some_of(std::vector<std::string> items) {
  constexpr std::size_t max_shown = 8;
  const std::size_t more = items.size() - std::min(items.size(), max_shown);
  items.resize(items.size() - more);
  return fmt::format("{}{}", fmt::join(items, ", "),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

/// Neighbouring links from one vertex that differ only in their far ends share a line.
std::string describe_links(const Survey& survey) {
  struct Group {
    Link link;
    bool duplex;
    std::vector<int> ends{};
  };
  std::vector<Group> groups;
  std::ptrdiff_t first_of_vertex = 0;
  survey.for_each_cable([&](const Link& link, bool duplex) {
    if (!groups.empty() && groups.back().link.from != link.from)
      first_of_vertex = std::ssize(groups);
    const auto alike =
        std::find_if(groups.begin() + first_of_vertex, groups.end(), [&](const Group& group) {
          return group.duplex == duplex && group.link.between(link.from, link.to) == link &&
                 link.to < survey.topology.ranks();
        });
    (alike == groups.end() ? groups.emplace_back(Group{link, duplex}) : *alike)
        .ends.push_back(link.to);
  });

  std::string text = groups.empty() ? "" : "\nlinks:\n";
  for (const auto& [link, duplex, ends] : groups)
    text += fmt::format("  {:>9} {} {:<14} {:>6g} GB/s {:>5g} us{}{}\n", survey.label(link.from),
                        duplex ? "<->" : " ->",
                        ends.size() == 1 ? survey.label(link.to) : format_runs(ends, ends.size()),
                        link.bandwidth, link.latency, link.kind ? "  " : "",
                        link.kind ? name(*link.kind) : "");
  return text;
}

std::string describe_bound(const std::string& collective, const Survey& survey,
                           const Bound& bound) {
  std::vector<int> ranks;
  std::vector<std::string> switches;
  for (const int vertex : bound.inside)
    if (vertex < survey.topology.ranks())
      ranks.push_back(vertex);
    else
      switches.push_back(survey.label(vertex));
  std::vector<std::string> links;
  for (const Link& link : bound.cut)
    links.push_back(fmt::format("{} -> {}", survey.label(link.from), survey.label(link.to)));
  return fmt::format(
      "\n{}: algbw at most {:g} GB/s\n  bottleneck: {:g} GB/s out of {}{}\n  cut: {}\n", collective,
      bound.algbw, bound.cut_bandwidth, format_ranks(ranks),
      switches.empty() ? "" : ", with " + some_of(switches), some_of(links));
}

std::string to_text(const Survey& survey) {
  const Topology& topology = survey.topology;
  std::string text =
      fmt::format("{}: {} in {}\n", topology.name(), pluralize(topology.ranks(), "rank"),
                  pluralize(std::ssize(topology.nodes()), "node"));
  if (topology.nodes().size() > 1)
    for (int node = 0; const std::vector<int>& ranks : topology.nodes())
      text += fmt::format("  node {}: {}\n", node++, format_ranks(ranks));
  text += describe_links(survey);
  if (!survey.allgather || !survey.broadcast || !survey.alltoall)
    return text + "one rank sends nothing, so no link bounds it\n";
  return text + describe_bound("allgather", survey, *survey.allgather) +
         describe_bound(fmt::format("broadcast from rank {}", survey.root), survey,
                        *survey.broadcast) +
         describe_bound("alltoall", survey, *survey.alltoall);
}

}  // namespace

Status topology_command(const TopologyCommandArguments& arguments) {
  const Survey result = survey(arguments);
  if (arguments.json)
    print_json(to_json(result));
  else
    print_result(to_text(result));
  return Status::fine;
}

}  // namespace tutti::cli
