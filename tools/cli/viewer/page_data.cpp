#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/compiler/schedule/targets.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/forecast.h>
#include <tutti/tools/cli/viewer/page_data.h>
#include <tutti/topologies/explain.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>

namespace tutti::cli {
namespace {

/// What the page needs of a schedule that is well formed.
struct Anatomy {
  StepGraph step_graph{};
  ChunkNumbering cells{};
  std::vector<int> input_chunks{};  ///< By rank.
};

bool has(const std::vector<Finding>& findings, FindingKind kind) {
  return std::ranges::count(findings, kind, &Finding::kind) > 0;
}

std::optional<Anatomy> dissect(const Schedule& schedule, const Verdict& verdict) {
  if (has(verdict.errors, FindingKind::malformed)) return std::nullopt;
  Findings known(schedule.file);
  std::optional<StepGraph> step_graph = build_step_graph(schedule);
  const std::optional<Claim> claim = find_claim(schedule, {}, schedule.in_place, known);
  if (!step_graph || !claim) return std::nullopt;
  const std::optional<ChunkNumbering> cells = ChunkNumbering::build(*step_graph, claim->collective);
  if (!cells) return std::nullopt;

  Anatomy anatomy{*std::move(step_graph), *cells};
  for (int rank = 0; rank < schedule.ranks; ++rank)
    anatomy.input_chunks.push_back(claim->any_root || claim->collective.has_input(rank)
                                       ? claim->collective.input_chunks(rank)
                                       : 0);
  return anatomy;
}

template <class Rows, class Field>
Json column(const Rows& rows, Field field) {
  Json values = Json::array();
  for (int row = 0; row < length(rows); ++row) values.push_back(field(row));
  return values;
}

void add_blocks(Json& page, const std::vector<StepGraph::Block>& blocks) {
  Json& table = page["blocks"];
  table["rank"] = column(blocks, [&](int i) { return blocks[i].rank; });
  table["first"] = column(blocks, [&](int i) { return blocks[i].first; });
  table["id"] = column(blocks, [&](int i) { return blocks[i].source->id; });
  table["channel"] = column(blocks, [&](int i) { return blocks[i].source->channel; });
  table["from"] = column(blocks, [&](int i) { return blocks[i].source->recv_peer.value_or(none); });
  table["to"] = column(blocks, [&](int i) { return blocks[i].source->send_peer.value_or(none); });
}

void add_steps(Json& page, const Anatomy& anatomy) {
  const StepGraph& step_graph = anatomy.step_graph;
  const auto& nodes = step_graph.nodes;
  Json& table = page["steps"];
  table["block"] = column(nodes, [&](int i) { return nodes[i].block; });
  table["after"] = column(nodes, [&](int i) { return nodes[i].after; });
  table["sender"] = column(nodes, [&](int i) { return nodes[i].sender; });
  table["type"] = column(nodes, [&](int i) { return step_graph.step(i).type; });
  table["count"] = column(nodes, [&](int i) { return step_graph.step(i).count; });
  table["line"] = column(nodes, [&](int i) { return step_graph.step(i).line; });
  table["srcBuffer"] = column(nodes, [&](int i) { return step_graph.step(i).src.buffer; });
  table["src"] = column(nodes, [&](int i) { return step_graph.step(i).src.offset; });
  table["dstBuffer"] = column(nodes, [&](int i) { return step_graph.step(i).dst.buffer; });
  table["dst"] = column(nodes, [&](int i) { return step_graph.step(i).dst.offset; });
  table["read"] =
      column(nodes, [&](int i) { return anatomy.cells.accesses_of(step_graph, i).read; });
  table["write"] =
      column(nodes, [&](int i) { return anatomy.cells.accesses_of(step_graph, i).write; });
}

void add_vocabulary(Json& page, const Anatomy& anatomy) {
  page["buffers"] = buffer_names;
  page["types"] = column(step_type_names, [](int number) {
    const auto type = static_cast<StepType>(number);
    return Json{{"name", name(type)},         {"receives", receives(type)},
                {"sends", sends(type)},       {"reads", reads_src(type)},
                {"writes", writes_dst(type)}, {"reduces", reduces(type)}};
  });
  page["cells"] = anatomy.cells.size();
  page["inputs"] = column(anatomy.input_chunks, [&](int rank) {
    return Json{{"cell", anatomy.cells.at(rank, {})}, {"chunks", anatomy.input_chunks[rank]}};
  });
}

/// Of the first `passes`.
void add_spans(Json& page, const Prediction& prediction, int passes) {
  std::vector<Span> spans = prediction.spans;
  std::erase_if(spans, [&](const Span& span) { return span.pass >= passes; });
  const auto rounded = [](double time) { return std::round(time * 1e4) / 1e4; };
  Json& table = page["spans"];
  table["step"] = column(spans, [&](int i) { return spans[i].step; });
  table["pass"] = column(spans, [&](int i) { return spans[i].pass; });
  table["start"] = column(spans, [&](int i) { return rounded(spans[i].start); });
  table["end"] = column(spans, [&](int i) { return rounded(spans[i].end); });

  std::set<std::pair<int, int>> critical;
  for (const Span& span : prediction.path.spans) critical.emplace(span.step, span.pass);
  Json path = Json::array();
  for (int i = 0; i < length(spans); ++i)
    if (critical.contains({spans[i].step, spans[i].pass})) path.push_back(i);
  page["path"] = std::move(path);
}

/// The links in use, the busiest first, and then the idle ones if they are few enough to draw.
void add_topology(Json& page, const Topology& topology, std::vector<LinkLoad> loads,
                  std::int64_t bytes) {
  constexpr int max_idle = 4000;
  std::set<std::pair<int, int>> used;
  for (const LinkLoad& load : loads) used.emplace(load.link.from, load.link.to);
  if (const std::vector<Link> all = is_listable(topology) ? topology.links() : std::vector<Link>();
      length(all) - length(used) <= max_idle)
    for (const Link& link : all)
      if (!used.contains({link.from, link.to})) loads.push_back({link});

  const auto fullness = [&](int i) { return loads[i].share / loads[i].link.bandwidth; };
  page["topology"] = topology.name();
  page["nodes"] = topology.nodes();
  page["vertices"] = Json::array();
  for (int vertex = 0; vertex < topology.vertices(); ++vertex)
    page["vertices"].push_back(vertex_name(topology, vertex));
  page["links"] = column(loads, [&](int i) {
    return Json{{"from", loads[i].link.from},
                {"to", loads[i].link.to},
                {"bandwidth", loads[i].link.bandwidth},
                {"bytes", loads[i].share * static_cast<double>(bytes)},
                {"load", fullness(i) > 0 ? fullness(i) / fullness(0) : 0}};
  });
}

void add_findings(Json& page, const Verdict& verdict, bool has_steps) {
  Json findings = Json::array();
  for (const auto& [severity, list] :
       {std::pair{"error", &verdict.errors}, {"warning", &verdict.warnings}})
    for (const Finding& finding : *list) {
      findings.push_back(to_json(finding));
      findings.back()["severity"] = severity;
      findings.back()["steps"] = has_steps ? finding.steps : std::vector<int>();
    }
  page["findings"] = std::move(findings);
}

Json list_figures(const Forecast& forecast, const Prediction& prediction) {
  const auto& [bytes, time, link_algbw, bound] = forecast;
  Json figures = Json::array();
  const auto add = [&](const std::string& label, const std::string& value) {
    figures.push_back(Json::array({label, value}));
  };
  add("predicted at " + format_size(bytes), prediction.hangs ? "it hangs" : format_time(time));
  if (!prediction.hangs) add("algbw", format_bandwidth(algbw(bytes, time)));
  if (link_algbw) add("link loads allow", format_bandwidth(*link_algbw));
  if (bound) add("bound", format_bandwidth(*bound));
  return figures;
}

std::vector<std::string> introduce(const Schedule& schedule, const Verdict& verdict,
                                   const StepGraph& step_graph) {
  std::vector<std::string> about;
  if (schedule.name) about.push_back(*schedule.name);
  about.push_back(fmt::format(
      "{} on {}",
      verdict.computes ? to_string(*verdict.computes) : std::string(name(schedule.kind)),
      pluralize(schedule.ranks, "rank")));
  about.emplace_back(name(schedule.protocol));
  if (!step_graph.nodes.empty())
    about.push_back(fmt::format("{} in {}", pluralize(length(step_graph.nodes), "step"),
                                pluralize(length(step_graph.blocks), "thread block")));
  about.emplace_back(verdict.ok() ? "verified" : "FAILED");
  return about;
}

std::int64_t telling_size(const Schedule& schedule, const Verdict& verdict, Target target) {
  if (!has(verdict.errors, FindingKind::deadlock) && !has(verdict.warnings, FindingKind::deadlock))
    return 1 << 20;
  // One chunk a message, at which whatever can hang does.
  return rules_of(target).message_bytes_of(schedule.protocol, schedule.kind) *
         schedule.chunks_per_loop;
}

}  // namespace

Json page_data(const Schedule& schedule, const Verdict& verdict, const Topology& topology,
               const CostModel& model, std::optional<std::int64_t> bytes) {
  const std::optional<Anatomy> found = dissect(schedule, verdict);
  const Anatomy nothing;
  const Anatomy& anatomy = found ? *found : nothing;
  const std::int64_t size = bytes.value_or(telling_size(schedule, verdict, model.target));
  std::vector<std::string> about = introduce(schedule, verdict, anatomy.step_graph);
  Json page{{"file", schedule.file}, {"figures", Json::array()}};

  Prediction prediction;
  std::vector<LinkLoad> loads;
  if (found) {
    // Only a reshard that has passed has the sizes of its steps.
    const Simulator simulator = schedule.boxes() != nullptr && verdict.ok()
                                    ? Simulator(VerifiedSchedule(schedule), topology, model)
                                    : Simulator(schedule, anatomy.step_graph, topology, model);
    prediction = simulator.predict(size);
    loads = simulator.loads();
    page["figures"] = list_figures(
        {size, prediction.time, simulator.link_algbw(), bound_algbw(topology, verdict.computes)},
        prediction);
  }
  const int passes = prediction.hangs ? 1 : prediction.played_passes;
  if (prediction.passes > 1)
    about.push_back(fmt::format("{} of {} passes shown", passes, prediction.passes));

  page["about"] = about;
  add_findings(page, verdict, found.has_value());
  add_topology(page, topology, std::move(loads), size);
  add_vocabulary(page, anatomy);
  add_blocks(page, anatomy.step_graph.blocks);
  add_spans(page, prediction, passes);
  add_steps(page, anatomy);
  return page;
}

}  // namespace tutti::cli
