#include <tutti/compiler/simulate/simulator.h>

#include <algorithm>
#include <limits>

namespace tutti {
namespace {

double relative_link_load(const LinkLoad& load) { return load.share / load.link.bandwidth; }

/// Merges the events of each step and iteration into one span.
std::vector<Span> events_to_spans(const std::vector<TimelineEvent>& events, int steps) {
  std::vector<Span> spans;
  std::vector<int> latest(steps, none);
  for (const TimelineEvent& event : events) {
    int& span = latest[event.step];
    if (span == none || spans[span].iteration != event.iteration) {
      span = length(spans);
      spans.push_back({event.step, event.iteration, event.start});
    }
    spans[span].end = event.end;
  }
  return spans;
}

CriticalPath find_critical_path(const std::vector<TimelineEvent>& events, double launch) {
  CriticalPath path{.launch = launch};
  if (events.empty()) return path;
  for (const TimelineEvent* event = &*std::ranges::max_element(events, {}, &TimelineEvent::end);;
       event = &events[event->cause]) {
    (event->link_bound ? path.links : path.blocks) += event->end - event->start;
    if (path.spans.empty() || path.spans.back().step != event->step ||
        path.spans.back().iteration != event->iteration)
      path.spans.push_back({.step = event->step, .iteration = event->iteration, .end = event->end});
    path.spans.back().start = event->start;
    if (event->cause == none) break;
    path.hops += event->start - events[event->cause].end;
  }
  std::ranges::reverse(path.spans);
  return path;
}

}  // namespace

Simulator::Simulator(const VerifiedSchedule& verified, const Topology& topology,
                     const CostModel& model)
    : owner_(verified),
      routed_(verified.schedule(), verified.step_graph(), verified.step_elements(), topology,
              model) {}

Simulator::Simulator(const Schedule& schedule, const StepGraph& step_graph,
                     const Topology& topology, const CostModel& model)
    : routed_(schedule, step_graph, {}, topology, model) {}

std::vector<LinkLoad> Simulator::loads() const {
  std::vector<LinkLoad> loads = routed_.links;
  // Compare as floats: equal loads can differ in their last bits, from the order of summation.
  std::ranges::sort(loads, {}, [](const LinkLoad& load) {
    return std::tuple(-static_cast<float>(relative_link_load(load)), load.link.from, load.link.to);
  });
  return loads;
}

std::optional<double> Simulator::link_algbw() const {
  double max_load = 0;
  for (const LinkLoad& load : routed_.links)
    max_load = std::max(max_load, relative_link_load(load));
  return max_load > 0 ? std::optional(1 / max_load) : std::nullopt;
}

double Simulator::time(std::int64_t bytes) const {
  const IterationSplit split(routed_, bytes);
  const int simulated = iterations_to_simulate(split);
  const Timeline timeline =
      simulate_iterations(routed_, split, simulated, TimelineDetail::time_only);
  return timeline.hangs ? std::numeric_limits<double>::infinity()
                        : extrapolate(split, simulated, timeline.time);
}

double Simulator::min_time(std::int64_t bytes) const {
  return costs_of(routed_.protocol).launch + routed_.us_per_byte * static_cast<double>(bytes);
}

Prediction Simulator::predict(std::int64_t bytes) const {
  const IterationSplit split(routed_, bytes);
  const int simulated = iterations_to_simulate(split);
  const Timeline timeline =
      simulate_iterations(routed_, split, simulated, TimelineDetail::all_events);
  Prediction prediction{
      .time = timeline.hangs ? timeline.time : extrapolate(split, simulated, timeline.time),
      .iterations = split.count,
      .simulated_iterations = simulated,
      .hangs = timeline.hangs,
      .spans = events_to_spans(timeline.events, length(routed_.shares)),
      .path = find_critical_path(timeline.events, costs_of(routed_.protocol).launch)};
  prediction.path.later_iterations = prediction.time - timeline.time;
  return prediction;
}

int Simulator::iterations_to_simulate(const IterationSplit& split) const {
  constexpr std::int64_t max_messages = 1 << 18;
  constexpr std::int64_t max_iterations = 128;
  std::int64_t messages = 1;
  for (const StepGraph::Node& node : routed_.step_graph->nodes)
    messages += split.messages_of(*node.step);
  return static_cast<int>(
      std::min(split.count, std::clamp(max_messages / messages, std::int64_t{2}, max_iterations)));
}

/// Returns the time of all iterations, given the time of the first `simulated`. The function runs a
/// second simulation, of half as many iterations. Both runs fill and drain the pipeline, so their
/// difference gives the steady-state time of an iteration. That time is raised, if necessary, to
/// the busy time of the busiest link or thread block.
double Simulator::extrapolate(const IterationSplit& split, int simulated,
                              double simulated_time) const {
  if (simulated == split.count) return simulated_time;
  const int half = simulated / 2;
  const double period =
      (simulated_time - simulate_iterations(routed_, split, half, TimelineDetail::time_only).time) /
      (simulated - half);
  return simulated_time + static_cast<double>(split.count - simulated) *
                              std::max(period, routed_.us_per_byte * split.bytes);
}

}  // namespace tutti
