#include <tutti/dsl/support/text.h>
#include <tutti/runtime/comm/arguments.h>
#include <tutti/runtime/comm/impl.h>
#include <tutti/runtime/common/packed_error.h>

#include <fmt/core.h>

#include <filesystem>
#include <limits>

namespace tutti {

void Communicator::Impl::run(Plan::State& plan, const Input& input, const Output& output,
                             const RunOptions& options) {
  Call call = check_arguments(plan.script, rank, input, output, options);
  const bool is_idle = plan.script.collective.boxes() != nullptr && plan.script.is_idle(rank);
  perform({.kind = plan.kind,
           .type = is_idle ? CallRecord::idle : static_cast<std::uint64_t>(call.type),
           .op = static_cast<std::uint64_t>(call.op),
           .count = call.part_count,
           .plan = plan.number},
          [&] {
            call.history = history_;
            plan.executor->run(rank, call);
          });
}

void Communicator::Impl::attempt_together(const std::function<std::uint64_t()>& work) {
  struct Outcome {
    std::uint64_t fingerprint = 0;
    std::uint64_t has_failed = 0;
  };
  std::exception_ptr error;
  std::vector<Outcome> outcomes;
  std::vector<PackedError> errors;
  guard([&] {
    perform({.kind = CallRecord::pack({ApiCall::load})}, [&] {
      team->barrier(rank);
      Outcome own;
      try {
        own.fingerprint = work();
      } catch (...) {
        error = std::current_exception();
        own.has_failed = 1;
      }
      // All have come, and compiling takes as long as it takes.
      outcomes = team->collect(rank, own, Seconds(std::numeric_limits<double>::infinity()));
      if (std::ranges::count(outcomes, 1U, &Outcome::has_failed) > 0)
        errors = team->collect(rank, error ? PackedError(error) : PackedError(),
                               team->options().timeout);
    });
  });
  if (error) std::rethrow_exception(error);
  for (const PackedError& theirs : errors) theirs.raise();
  for (int peer = 0; peer < team->ranks(); ++peer)
    if (outcomes[peer].fingerprint != outcomes[0].fingerprint) throw different_loads(peer);
}

std::shared_ptr<Plan::State> Communicator::Impl::load(const PlanRequest& request) {
  ++loads_;
  std::shared_ptr<Plan::State> plan;
  std::optional<Script> script;  // each process makes its own
  attempt_together([&]() -> std::uint64_t {
    if (PlanCache* pool = team->pool())
      plan = pool->take(team, rank, loads_, request);
    else
      script = make_script(request, *team);
    return script ? fingerprint(*script) : 0;
  });
  if (!script) return plan;
  const auto prepare = [&, &own = *script] {
    plan = std::make_shared<Plan::State>(team, std::move(own), loads_);
  };
  guard([&] { perform({.kind = CallRecord::pack({ApiCall::load})}, prepare); });
  return plan;
}

Communicator::Communicator(std::shared_ptr<Team> team, int rank)
    : impl_(std::make_unique<Impl>(std::move(team), rank)) {}

Communicator::Communicator(Communicator&&) noexcept = default;

Communicator& Communicator::operator=(Communicator&&) noexcept = default;

Communicator::~Communicator() = default;

int Communicator::rank() const { return impl_->rank; }

int Communicator::ranks() const { return impl_->team->ranks(); }

Backend Communicator::backend() const { return impl_->team->options().backend; }

Memory Communicator::allocate(std::size_t bytes) { return {impl_->team->allocator(rank()), bytes}; }

void Communicator::use_stream(Stream stream) {
  impl_->guard([&] { impl_->team->use_stream(rank(), stream); });
}

void Communicator::synchronize() {
  impl_->guard([&] { impl_->team->synchronize(rank()); });
}

Communicator Communicator::split(int colour, int key) {
  Team& team = *impl_->team;
  std::vector<int> members;
  std::shared_ptr<Team> part;
  impl_->guard([&] {
    impl_->perform({.kind = CallRecord::pack({ApiCall::split})}, [&] {
      const auto wishes = team.collect(rank(), std::array{colour, key}, team.options().timeout);
      for (int other = 0; other < ranks(); ++other)
        if (wishes[other][0] == colour) members.push_back(other);
      std::ranges::sort(members, {}, [&](int other) { return std::pair(wishes[other][1], other); });
      part = team.split(rank(), members);
    });
  });
  return {std::move(part), static_cast<int>(std::ranges::find(members, rank()) - members.begin())};
}

void Communicator::barrier() {
  Impl& member = *impl_;
  member.guard([&] { member.perform({}, [&] { member.team->barrier(member.rank); }); });
}

void Communicator::exchange(std::span<const std::byte> own, std::span<std::byte> all) {
  Team& team = *impl_->team;
  impl_->guard([&] {
    if (all.size() != own.size() * ranks())
      throw UsageError(fmt::format("rank {}: an exchange of {} bytes needs room for {}, not {}",
                                   rank(), own.size(), own.size() * ranks(), all.size()));
    impl_->perform({.kind = CallRecord::pack({ApiCall::exchange}), .count = std::ssize(own)},
                   [&] { team.allgather(rank(), own, all, team.options().timeout); });
  });
}

Plan Communicator::load(const std::string& path, const LoadOptions& options) {
  Plan plan(impl_->load({PlanRequest::File{path}, options.in_place}));
  impl_->selector.add(plan.state_);
  return plan;
}

Plan Communicator::load(const VerifiedSchedule& schedule, const LoadOptions& options) {
  Plan plan(impl_->load({schedule, options.in_place}));
  impl_->selector.add(plan.state_);
  return plan;
}

std::vector<Plan> Communicator::load_folder(const std::string& path) {
  const auto refuse = [&](std::string message) {
    return UsageError(Diagnostic{.place = Place(path), .message = std::move(message)});
  };
  std::vector<std::string> files;
  impl_->attempt_together([&] {
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(path, error))
      if (same_name(entry.path().extension().string(), ".xml") &&
          !entry.path().filename().string().starts_with('.'))
        files.push_back(entry.path());
    if (error) throw refuse("cannot read the folder: " + error.message());
    std::ranges::sort(files);
    return files.size();
  });

  std::vector<Plan> plans;
  for (const std::string& file : files)
    if (const auto plan = impl_->load({PlanRequest::File{file, /*may_be_for_others=*/true}}))
      plans.push_back(Plan(plan));
  if (plans.empty()) throw refuse("it has no .xml schedule for " + counted(ranks(), "rank"));
  for (const Plan& plan : plans) impl_->selector.add(plan.state_);
  return plans;
}

Plan Communicator::load(const Reshard& reshard) {
  constexpr std::size_t most_kept = 64;
  if (const Plan* plan = impl_->find_reshard([&](const Reshard& kept) { return kept == reshard; }))
    return *plan;
  Plan plan(impl_->load({reshard}));
  auto& reshards = impl_->reshards;
  if (reshards.size() == most_kept) reshards.pop_back();
  reshards.emplace(reshards.begin(), reshard, plan);
  return plan;
}

void Communicator::reshard(const Layout& from, const Layout& to, const Input& input,
                           const Output& output) {
  // Making a Reshard allocates, so a plan that is kept is found without one.
  const Plan* plan = impl_->find_reshard([&](const Reshard& kept) {
    return kept.from() == from && kept.to() == to && from.shape() == to.shape() &&
           kept.slice().keeps_all();
  });
  if (plan != nullptr) return run(*plan, input, output);
  impl_->guard([&] { run(load(Reshard(from, to)), input, output); });
}

void Communicator::run(const Plan& plan, const Input& input, const Output& output,
                       const RunOptions& options) {
  Impl& member = *impl_;
  member.guard([&] {
    Plan::State& state = *plan.state_;
    if (state.team.owner_before(member.team) || member.team.owner_before(state.team))
      throw UsageError("the plan belongs to another communicator");
    member.run(state, input, output, options);
  });
}

}  // namespace tutti
