#include <tutti/compiler/simulate/simulator.h>

#include <algorithm>
#include <limits>

namespace tutti {
namespace {

double fullness(const LinkLoad& load) { return load.share / load.link.bandwidth; }

std::vector<Span> join_messages(const std::vector<Action>& actions, int steps) {
  std::vector<Span> spans;
  std::vector<int> latest(steps, none);
  for (const Action& action : actions) {
    int& span = latest[action.step];
    if (span == none || spans[span].pass != action.pass) {
      span = length(spans);
      spans.push_back({action.step, action.pass, action.start});
    }
    spans[span].end = action.end;
  }
  return spans;
}

CriticalPath find_critical_path(const std::vector<Action>& actions, double launch) {
  CriticalPath path{.launch = launch};
  if (actions.empty()) return path;
  for (const Action* action = &*std::ranges::max_element(actions, {}, &Action::end);;
       action = &actions[action->cause]) {
    (action->held_by_link ? path.links : path.blocks) += action->end - action->start;
    if (path.spans.empty() || path.spans.back().step != action->step ||
        path.spans.back().pass != action->pass)
      path.spans.push_back({.step = action->step, .pass = action->pass, .end = action->end});
    path.spans.back().start = action->start;
    if (action->cause == none) break;
    path.hops += action->start - actions[action->cause].end;
  }
  std::ranges::reverse(path.spans);
  return path;
}

}  // namespace

Simulator::Simulator(const VerifiedSchedule& verified, const Topology& topology,
                     const CostModel& model)
    : owner_(verified),
      course_(verified.schedule(), verified.step_graph(), verified.loads(), topology, model) {}

Simulator::Simulator(const Schedule& schedule, const StepGraph& step_graph,
                     const Topology& topology, const CostModel& model)
    : course_(schedule, step_graph, {}, topology, model) {}

std::vector<LinkLoad> Simulator::loads() const {
  std::vector<LinkLoad> loads = course_.links;
  // Equal loads were summed in different orders, so their last bits must not decide.
  std::ranges::sort(loads, {}, [](const LinkLoad& load) {
    return std::tuple(-static_cast<float>(fullness(load)), load.link.from, load.link.to);
  });
  return loads;
}

std::optional<double> Simulator::link_algbw() const {
  double most = 0;
  for (const LinkLoad& load : course_.links) most = std::max(most, fullness(load));
  return most > 0 ? std::optional(1 / most) : std::nullopt;
}

double Simulator::time(std::int64_t bytes) const {
  const Passes passes(course_, bytes);
  const int played = passes_to_play(passes);
  const Playback playback = play(course_, passes, played, Keep::time);
  return playback.hangs ? std::numeric_limits<double>::infinity()
                        : extrapolate(passes, played, playback.time);
}

double Simulator::min_time(std::int64_t bytes) const {
  return costs_of(course_.protocol).launch + course_.pace * static_cast<double>(bytes);
}

Prediction Simulator::predict(std::int64_t bytes) const {
  const Passes passes(course_, bytes);
  const int played = passes_to_play(passes);
  const Playback playback = play(course_, passes, played, Keep::actions);
  Prediction prediction{
      .time = playback.hangs ? playback.time : extrapolate(passes, played, playback.time),
      .passes = passes.count,
      .played_passes = played,
      .hangs = playback.hangs,
      .spans = join_messages(playback.actions, length(course_.shares)),
      .path = find_critical_path(playback.actions, costs_of(course_.protocol).launch)};
  prediction.path.later_passes = prediction.time - playback.time;
  return prediction;
}

int Simulator::passes_to_play(const Passes& passes) const {
  constexpr std::int64_t max_messages = 1 << 18;
  constexpr std::int64_t max_passes = 128;
  std::int64_t messages = 1;
  for (const StepGraph::Node& node : course_.step_graph->nodes)
    messages += passes.messages_of(*node.step);
  return static_cast<int>(
      std::min(passes.count, std::clamp(max_messages / messages, std::int64_t{2}, max_passes)));
}

/// Both plays fill and drain the pipeline, so their difference is the time of passes in full flow.
double Simulator::extrapolate(const Passes& passes, int played, double played_time) const {
  if (played == passes.count) return played_time;
  const int fewer = played / 2;
  const double period =
      (played_time - play(course_, passes, fewer, Keep::time).time) / (played - fewer);
  return played_time +
         static_cast<double>(passes.count - played) * std::max(period, course_.pace * passes.bytes);
}

}  // namespace tutti
