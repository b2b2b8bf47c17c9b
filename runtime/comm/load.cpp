// Implements the collective part of loading a schedule. The ranks first check that they ask for the
// same. Rank 0 then compiles, verifies and lowers the schedule, and sends each rank its part.
#include <tutti/compiler/schedule_file.h>
#include <tutti/dsl/support/text.h>
#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/comm/impl.h>

#include <fmt/core.h>

#include <filesystem>
#include <future>

namespace tutti {
namespace {

constexpr CallRecord load_call{.kind = CallRecord::pack({ApiCall::load})};

template <class Work>
std::exception_ptr exception_of(const Work& work) {
  try {
    work();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

/// Collective. Returns `own` if it is set, and otherwise the error of the lowest rank that has one.
std::exception_ptr share_error(Bootstrap& bootstrap, const std::exception_ptr& own) {
  const std::vector<PackedError> errors =
      bootstrap.allgather(own ? PackedError(own) : PackedError());
  return own ? own
             : exception_of([&] { std::ranges::for_each(errors, &PackedError::throw_if_error); });
}

std::vector<std::string> list_schedules(const std::string& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error))
    if (!entry.path().filename().string().starts_with('.') && is_schedule_file(entry.path()))
      files.push_back(entry.path());
  if (error)
    throw UsageError(Diagnostic{.place = FileLocation(folder),
                                .message = "cannot read the folder: " + error.message()});
  std::ranges::sort(files);
  return files;
}

/// What rank 0 has made of a request. Everything is empty if the schedule is skipped.
struct CompiledPlan {
  std::shared_ptr<Plan::State> state;  // For threads, that of all ranks. Otherwise rank 0's own.
  std::vector<ByteString> parts;       // For processes, indexed by rank. That of rank 0 is empty.
};

/// `splits` says that the ranks are processes.
CompiledPlan compile_plan(const PlanRequest& request, std::int64_t number,
                          std::span<const int> hosts, const BackendContext& context, bool splits) {
  const ScheduleLoader loader(request, hosts, context);
  CompiledPlan compiled{loader.state(), std::vector<ByteString>(hosts.size())};
  if (compiled.state) compiled.state->number = number;
  if (!compiled.state || !splits) return compiled;
  for (int rank = 1; rank < length(hosts); ++rank) compiled.parts[rank] = loader.write_part(rank);
  // Of all that rank 0 has built, it keeps only its own part, and perhaps the schedule.
  compiled.state = read_plan_part(loader.write_part(0), request);
  compiled.state->schedule = loader.state()->schedule;
  return compiled;
}

/// Collective. Returns this rank's state. Only rank 0's `compiled` is used.
std::shared_ptr<Plan::State> distribute_plan(Bootstrap& bootstrap, const PlanRequest& request,
                                             CompiledPlan compiled) {
  if (ShmBootstrap* threads = as_threads(bootstrap)) return threads->share(compiled.state);
  const ByteString part = bootstrap.scatter(std::move(compiled.parts));
  return part.empty() ? compiled.state : read_plan_part(part, request);
}

}  // namespace

void Communicator::Impl::compare_loads(const std::function<std::uint64_t()>& work) {
  struct Result {
    std::uint64_t fingerprint = 0;
    std::uint64_t has_failed = 0;
  };
  std::exception_ptr error;
  std::vector<Result> results;
  abort_on_error([&] {
    run_api_call(load_call, [&] {
      // Among threads, `work` has barriers. A late rank must time out here and not there, where the
      // timeout would count as a failure to load.
      if (as_threads(*bootstrap) != nullptr) bootstrap->barrier();
      Result own;
      error = exception_of([&] { own.fingerprint = work(); });
      own.has_failed = error ? 1 : 0;
      results = bootstrap->allgather(own);
      if (std::ranges::count(results, 1U, &Result::has_failed) > 0)
        error = share_error(*bootstrap, error);
    });
  });
  if (error) std::rethrow_exception(error);
  for (int peer = 0; peer < ranks; ++peer)
    if (results[peer].fingerprint != results[0].fingerprint) throw load_mismatch_error(peer);
}

// Compiling may take longer than the timeout. So it runs on another thread, while rank 0 tells its
// peers at intervals that it is still at work.
std::exception_ptr Communicator::Impl::run_on_rank_0(const std::function<void()>& work) {
  enum class Status : std::uint8_t { running, done, failed };
  std::future<std::exception_ptr> job;
  if (rank == 0) job = std::async(std::launch::async, [&] { return exception_of(work); });
  // A failing peer need not wait for the job, because a load accesses no buffer of the application.
  if (ShmBootstrap* local = bootstrap->local()) local->end_access(collective_traffic);
  std::exception_ptr error;
  Status status = Status::running;
  while (status == Status::running) {
    constexpr Seconds longest_interval(1);
    if (rank == 0 && job.wait_for(std::min(bootstrap->timeout() / 4, longest_interval)) ==
                         std::future_status::ready)
      status = (error = job.get()) ? Status::failed : Status::done;
    status = bootstrap->allgather(status)[0];
  }
  if (status == Status::done) return nullptr;
  // Threads share the exception itself, which keeps its type and all its diagnostics.
  if (ShmBootstrap* threads = as_threads(*bootstrap))
    return *threads->share(std::make_shared<std::exception_ptr>(error));
  return share_error(*bootstrap, error);
}

std::shared_ptr<Plan::State> Communicator::Impl::load(PlanRequest request) {
  ShmBootstrap* threads = as_threads(*bootstrap);
  compare_loads([&]() -> std::uint64_t {
    if (threads == nullptr) {
      read_request_file(request);
      return fingerprint(request, options);
    }
    const bool is_same = *threads->share(std::make_shared<PlanRequest>(request)) == request;
    if (rank == 0) read_request_file(request);
    return is_same ? 0 : 1;
  });

  ++loads_;
  CompiledPlan compiled;
  std::shared_ptr<Plan::State> plan;
  std::exception_ptr error;
  abort_on_error([&] {
    run_api_call(load_call, [&] {
      error = run_on_rank_0([&] {
        compiled = compile_plan(request, loads_, selector.hosts(), *context,
                                /*splits=*/threads == nullptr);
      });
      if (!error) plan = distribute_plan(*bootstrap, request, std::move(compiled));
      if (!plan) return;
      plan->at(rank).owner = bootstrap;
      plan->at(rank).executor = context->make_executor(plan->plans);
    });
  });
  if (error) std::rethrow_exception(error);
  return plan;
}

Plan Communicator::Impl::load_reshard(const Reshard& reshard) {
  if (const Plan* plan = reshards_.find([&](const Reshard& cached) { return cached == reshard; }))
    return *plan;
  Plan plan(load({reshard}));
  reshards_.add(reshard, plan);
  return plan;
}

std::vector<Plan> Communicator::Impl::load_folder(const std::string& path) {
  std::vector<std::string> files;
  compare_loads([&] { return (files = list_schedules(path)).size(); });
  std::vector<Plan> plans;
  for (const std::string& file : files)
    if (const auto plan = load({PlanRequest::File{file, /*skips_other_rank_counts=*/true}}))
      plans.push_back(Plan(plan));
  for (const Plan& plan : plans) selector.add(plan.state_);
  return plans;
}

void Communicator::Impl::load_from_environment() {
  const std::string folder = read_environment("TUTTI_SCHEDULES");
  if (folder.empty()) return;
  const std::size_t count = load_folder(folder).size();
  if (rank == 0)
    log_.info(fmt::format("TUTTI_SCHEDULES: {} has {} for {}", folder,
                          pluralize(static_cast<std::int64_t>(count), "schedule"),
                          pluralize(ranks, "rank")));
}

}  // namespace tutti
