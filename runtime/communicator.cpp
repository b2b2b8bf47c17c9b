#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/text.h>
#include <tutti/runtime/arguments.h>
#include <tutti/runtime/communicator.h>
#include <tutti/runtime/team.h>

#include <fmt/core.h>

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

std::shared_ptr<Plan::State> make_plan(Team& team, const Team::Load& load) {
  const VerifiedSchedule verified =
      load.schedule ? *load.schedule : VerifiedSchedule::load(load.path);
  const Schedule& schedule = verified.schedule();
  if (schedule.ranks != team.group.ranks())
    throw UsageError(
        Diagnostic{.place = Place(schedule.file),
                   .message = fmt::format("the schedule is for {}, but the communicator has {}",
                                          counted(schedule.ranks, "rank"), team.group.ranks())});
  return std::make_shared<Plan::State>(team, verified, load.in_place.value_or(schedule.in_place));
}

bool same_request(const Team::Load& a, const Team::Load& b) {
  if (a.path != b.path || a.in_place != b.in_place) return false;
  if (!a.schedule || !b.schedule) return !a.schedule && !b.schedule;
  return &a.schedule->schedule() == &b.schedule->schedule() ||
         to_xml(a.schedule->schedule()) == to_xml(b.schedule->schedule());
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
  return Plan(take_plan(*team_, rank_, loads_++, {path, std::nullopt, options.in_place}));
}

Plan Communicator::load(const VerifiedSchedule& schedule, const LoadOptions& options) {
  return Plan(take_plan(*team_, rank_, loads_++, {"", schedule, options.in_place}));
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
