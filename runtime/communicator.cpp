#include <tutti/compiler/compile.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/text.h>
#include <tutti/programs/reshard/reshard.h>
#include <tutti/runtime/arguments.h>
#include <tutti/runtime/communicator.h>
#include <tutti/runtime/team.h>
#include <tutti/topologies/catalog.h>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tutti {

struct Plan::State {
  State(Team& owner, const VerifiedSchedule& schedule, bool in_place)
      : team(owner.weak_from_this()),
        engine(owner.engine),
        script(schedule, in_place, owner.slice_bytes),
        executor(engine->prepare(script, owner.group)) {}

  std::weak_ptr<Team> team;  // only to tell whose it is
  std::shared_ptr<Engine> engine;
  Script script;
  std::unique_ptr<Executor> executor;
};

namespace {

VerifiedSchedule find_schedule(const Team::Load& load, int ranks) {
  if (const auto* path = std::get_if<std::string>(&load.what)) return VerifiedSchedule::load(*path);
  const auto* reshard = std::get_if<Reshard>(&load.what);
  if (reshard == nullptr) return std::get<VerifiedSchedule>(load.what);
  if (reshard->end_rank() > ranks)
    throw UsageError(fmt::format("a mesh names rank {}, but the communicator has {}",
                                 reshard->end_rank() - 1, counted(ranks, "rank")));
  const Topology topology = full(ranks);
  return compile(reshard_program(*reshard, topology), topology);
}

std::shared_ptr<Plan::State> make_plan(Team& team, const Team::Load& load) {
  const VerifiedSchedule verified = find_schedule(load, team.group.ranks());
  const Schedule& schedule = verified.schedule();
  if (schedule.ranks != team.group.ranks())
    throw UsageError(
        Diagnostic{.place = Place(schedule.file),
                   .message = fmt::format("the schedule is for {}, but the communicator has {}",
                                          counted(schedule.ranks, "rank"), team.group.ranks())});
  return std::make_shared<Plan::State>(team, verified, load.in_place.value_or(schedule.in_place));
}

bool same_request(const Team::Load& a, const Team::Load& b) {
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

std::shared_ptr<Plan::State> take_plan(Team& team, int rank, int number,
                                       const Team::Load& request) {
  const std::scoped_lock lock(team.mutex);
  Team::Load& load = team.loads.try_emplace(number, request).first->second;
  if (load.takers == 0) {
    try {
      load.plan = make_plan(team, load);
    } catch (...) {
      load.error = std::current_exception();
    }
  }
  ++load.takers;
  if (!same_request(load, request))
    throw UsageError(
        fmt::format("rank {} loads another schedule, or another placement, than its peers", rank));
  if (load.error) std::rethrow_exception(load.error);
  std::shared_ptr<Plan::State> plan = load.plan;
  if (load.takers == team.group.ranks()) team.loads.erase(number);
  return plan;
}

}  // namespace

Memory::Memory(std::shared_ptr<Engine> engine, std::size_t size)
    : engine_(std::move(engine)), bytes_(engine_->allocate(size)), size_(size) {}

void Memory::write(std::size_t offset, std::span<const std::byte> from) const {
  if (!from.empty()) engine_->copy(checked(offset, from.size()), from.data(), from.size());
}

void Memory::read(std::size_t offset, std::span<std::byte> to) const {
  if (!to.empty()) engine_->copy(to.data(), checked(offset, to.size()), to.size());
}

std::byte* Memory::checked(std::size_t offset, std::size_t bytes) const {
  if (offset > size_ || bytes > size_ - offset)
    throw UsageError(fmt::format("{} bytes at offset {} do not fit in {}", bytes, offset, size_));
  return address() + offset;
}

const Collective& Plan::collective() const { return state_->script.collective; }

void Communicator::threads(int ranks, const std::function<void(Communicator&)>& body,
                           const CommunicatorOptions& options) {
  run_team(ranks, options.backend == Backend::cuda ? make_cuda_engine() : make_cpu_engine(),
           options, body);
}

int Communicator::ranks() const { return team_->group.ranks(); }

Plan Communicator::load(const std::string& path, const LoadOptions& options) {
  return Plan(take_plan(*team_, rank_, loads_++, {path, options.in_place}));
}

Plan Communicator::load(const VerifiedSchedule& schedule, const LoadOptions& options) {
  return Plan(take_plan(*team_, rank_, loads_++, {schedule, options.in_place}));
}

template <class Test>
const Plan* Communicator::find_reshard(Test test) {
  const auto found = std::ranges::find_if(reshards_, test, &std::pair<Reshard, Plan>::first);
  if (found == reshards_.end()) return nullptr;
  std::rotate(reshards_.begin(), found, found + 1);
  return &reshards_.front().second;
}

Plan Communicator::load(const Reshard& reshard) {
  constexpr std::size_t most_kept = 64;
  if (const Plan* plan = find_reshard([&](const Reshard& kept) { return kept == reshard; }))
    return *plan;
  Plan plan(take_plan(*team_, rank_, loads_++, {reshard}));
  if (reshards_.size() == most_kept) reshards_.pop_back();
  reshards_.emplace(reshards_.begin(), reshard, plan);
  return plan;
}

void Communicator::reshard(const Layout& from, const Layout& to, Input input, Output output) {
  // Making a Reshard allocates, so a plan that is kept is found without one.
  const Plan* plan = find_reshard([&](const Reshard& kept) {
    return kept.from() == from && kept.to() == to && from.shape() == to.shape() &&
           kept.slice().keeps_all();
  });
  if (plan != nullptr) return run(*plan, input, output);
  run(load(Reshard(from, to)), input, output);
}

void Communicator::run(const Plan& plan, Input input, Output output, const RunOptions& options) {
  // Even a bad argument fails the whole group: its peers are in the call, and would meet the next.
  team_->group.share_memory(rank_, [&] {
    Plan::State& state = *plan.state_;
    if (state.team.owner_before(team_) || team_.owner_before(state.team))
      throw UsageError("the plan belongs to another communicator");
    Call call = check_arguments(state.script, rank_, input, output, options);
    call.number = ++calls_;
    state.executor->run(rank_, call);
  });
}

void Communicator::barrier() {
  ++calls_;
  team_->group.barrier(rank_, team_->group.timeout());
}

Memory Communicator::allocate(std::size_t bytes) { return {team_->engine, bytes}; }

}  // namespace tutti
