#include <tutti/compiler/compile.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/text.h>
#include <tutti/programs/registry.h>
#include <tutti/programs/reshard/reshard.h>
#include <tutti/runtime/comm/plan_cache.h>
#include <tutti/topologies/catalog.h>

#include <fmt/core.h>

#include <utility>

namespace tutti {
namespace {

VerifiedSchedule find_schedule(const PlanRequest& request, int ranks) {
  if (const auto* file = std::get_if<PlanRequest::File>(&request.what))
    return VerifiedSchedule::load(file->path);
  if (const auto* schedule = std::get_if<VerifiedSchedule>(&request.what)) return *schedule;

  const Topology topology = full(ranks);
  if (const auto* built_in = std::get_if<PlanRequest::BuiltIn>(&request.what)) {
    std::vector settings{fmt::format("in_place={}", request.in_place.value_or(false))};
    if (built_in->root) settings.push_back(fmt::format("root={}", *built_in->root));
    return compile(find_program(built_in->program).record(topology, settings), topology,
                   {.name = std::string(built_in->program), .protocol = built_in->protocol});
  }
  const auto& reshard = std::get<Reshard>(request.what);
  if (reshard.end_rank() > ranks)
    throw UsageError(fmt::format("a mesh names rank {}, but the communicator has {}",
                                 reshard.end_rank() - 1, counted(ranks, "rank")));
  return compile(reshard_program(reshard, topology), topology);
}

bool same_request(const PlanRequest& a, const PlanRequest& b) {
  const auto is_same = [&]<class What>(const What& ours) {
    const What& theirs = std::get<What>(b.what);
    if constexpr (std::is_same_v<What, VerifiedSchedule>)
      return &ours.schedule() == &theirs.schedule() ||
             to_xml(ours.schedule()) == to_xml(theirs.schedule());
    else
      return ours == theirs;
  };
  return a.in_place == b.in_place && a.what.index() == b.what.index() &&
         std::visit(is_same, a.what);
}

}  // namespace

Plan::State::State(const std::shared_ptr<Team>& owner, Script laid_out, std::int64_t load_number)
    : team(owner),

      script(std::move(laid_out)),
      kind(CallRecord::pack(
          {script.collective.boxes() == nullptr ? ApiCall::collective : ApiCall::reshard,
           script.collective.pattern(), script.dimensions.in_place,
           script.collective.shape().root})),
      number(load_number),
      executor(owner->prepare(script)) {}

const Collective& Plan::collective() const { return state_->script.collective; }

std::optional<Script> make_script(const PlanRequest& request, const Team& team) {
  const VerifiedSchedule verified = find_schedule(request, team.ranks());
  const Schedule& schedule = verified.schedule();
  if (schedule.ranks == team.ranks())
    return Script(verified, request.in_place.value_or(schedule.in_place), team.slice_bytes());
  if (const auto* file = std::get_if<PlanRequest::File>(&request.what);
      file != nullptr && file->may_be_for_others)
    return std::nullopt;
  throw UsageError(
      Diagnostic{.place = Place(schedule.file),
                 .message = fmt::format("the schedule is for {}, but the communicator has {}",
                                        counted(schedule.ranks, "rank"), team.ranks())});
}

std::uint64_t fingerprint(const Script& script) {
  std::uint64_t hash = 2 * script.dimensions.slice_bytes + (script.dimensions.in_place ? 1 : 0);
  write_xml(script.source.schedule(), [&](std::string_view piece) {
    hash = scramble(hash) ^ std::hash<std::string_view>()(piece);
  });
  return hash;
}

UsageError different_loads(int rank) {
  return UsageError(
      fmt::format("rank {} loads another schedule, or another placement, than its peers", rank));
}

std::shared_ptr<Plan::State> PlanCache::take(const std::shared_ptr<Team>& team, int rank,
                                             std::int64_t number, const PlanRequest& request) {
  const std::scoped_lock lock(mutex_);
  Load& load = loads_.try_emplace(number, Load{request}).first->second;
  if (load.takers++ == 0) {
    try {
      if (std::optional<Script> script = make_script(request, *team))
        load.plan = std::make_shared<Plan::State>(team, *std::move(script), number);
    } catch (...) {
      load.error = std::current_exception();
    }
  }
  const Load taken = load;
  if (load.takers == team->ranks()) loads_.erase(number);
  if (!same_request(taken.request, request)) throw different_loads(rank);
  if (taken.error) std::rethrow_exception(taken.error);
  return taken.plan;
}

}  // namespace tutti
