// Shows that the emulation can fail. Every line of the kernels that orders memory is broken in
// turn, and ThreadSanitizer, a crash or a wrong result must give it away.
#include <tutti/tests/runtime/cuda/fake_cuda_backends.h>
#include <tutti/tests/runtime/gpu_floats.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

#include <cuda_runtime_api.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>

namespace tutti::test {
namespace {

using fake_cuda::Bug;
using fake_cuda::Site;

/// Its plan is longer than one page.
VerifiedSchedule many_copies() {
  constexpr int parts = 40;
  Collective reverse("reverse", {.ranks = 1}, {parts, parts});
  for (int part = 0; part < parts; ++part) reverse.expect(0, part, {{.index = parts - 1 - part}});
  return compiled(direct(reverse));
}

struct Scenario {
  VerifiedSchedule schedule;
  Workload workload;
  bool zero_copy = true;
  fake_cuda::Settings settings{.gpus = 2};
  Backend backend = Backend::cuda;
  Body body{};  ///< In place of the workload.
  std::set<Site> sites{};

  std::string run(const std::function<void(fake_cuda::Settings&)>& inject = {}) const {
    fake_cuda::Settings own = settings;
    if (inject) inject(own);
    const Machine machine{.options = {.backend = backend,
                                      .timeout = std::chrono::seconds(3),
                                      .slice_bytes = body ? 256 : 64,
                                      .max_blocks = 1,
                                      .staging_bytes = 1 << 20,
                                      .zero_copy = zero_copy}};
    if (!body) return run_seeded(schedule, {workload, workload}, on_stand_in(machine, own));
    on_stand_in(machine, own).run(2, body);
    return "";
  }
};

/// Each buffer is still being copied when the peer's kernel starts, and is copied again right
/// after.
void broadcast_between_copies(Communicator& comm) {
  constexpr int count = 64;
  const Plan plan = comm.load(built_in("broadcast_tree", "full:2"));
  const GpuFloats data(comm, count, 1);
  const GpuFloats copy(comm, count, 0);
  const auto copy_data = [&] {
    cudaMemcpyAsync(copy.all().data, data.all().data, count * sizeof(float), cudaMemcpyDefault);
  };
  comm.barrier();
  if (comm.rank() == 1) cudaLaunchHostFunc(nullptr, [](void*) { ::usleep(50'000); }, nullptr);
  copy_data();
  comm.run(plan, data.all(), data.all());
  copy_data();
  comm.synchronize();
}

/// The receiver's stream is late, so a sender that needs no credit laps it.
void broadcast_to_late_receiver(Communicator& comm) {
  const GpuFloats data(comm, 1024, static_cast<float>(1 - comm.rank()));
  comm.broadcast(data.all(), 0);
  if (comm.rank() == 1) cudaLaunchHostFunc(nullptr, [](void*) { ::usleep(50'000); }, nullptr);
  comm.broadcast(data.all(), 0);
  comm.synchronize();
}

enum ScenarioName : std::uint8_t { staged_chain, late_receiver, torn_packets, between_copies };

std::vector<Scenario> make_scenarios() {
  const auto chain = [](Protocol protocol) {
    return built_in("reduce_tree", "full:2", {}, {.protocol = protocol});
  };
  const VerifiedSchedule pairs = built_in("allreduce_allpairs", "full:3");
  const VerifiedSchedule wide_rows =
      resharded(Reshard(layout_of("8x64|2|S(0)"), layout_of("8x64|2|S(1)")));
  // In place, its second level overwrites what other threads have read in the first.
  const VerifiedSchedule swap =
      built_in("alltoall_direct", "full:3", {"in_place=true"}, {.protocol = Protocol::ll});
  const Workload sum{.part_count = 2000};
  const Workload uneven_mean{DataType::f32, Op::avg, 500};
  std::vector<Scenario> scenarios{
      {chain(Protocol::simple), sum, /*zero_copy=*/false},
      {.schedule = pairs, .workload = {}, .body = broadcast_to_late_receiver},
      {chain(Protocol::ll), {.part_count = 100}, true, {.gpus = 2, .tears_packets = true}},
      {.schedule = pairs, .workload = {}, .body = broadcast_between_copies},
      {.schedule = pairs,
       .workload = {},
       .settings = {.tears_packets = true},
       .body = replay_across_flag_cycles},
      {pairs, uneven_mean},
      {swap, {.part_count = 6}},
      {wide_rows, {}},
      {many_copies(), {.part_count = 40}},
      {many_copies(), {.part_count = 40}, true, {}, Backend::nccl}};
  for (Scenario& scenario : scenarios)
    scenario.sites = fake_cuda::survey([&] { CHECK(scenario.run() == ""); });
  return scenarios;
}

using Injection = std::function<void(fake_cuda::Settings&)>;

Injection bug_at(const Site& site, Bug bug) {
  return [=](fake_cuda::Settings& settings) { settings.planted = {site, bug}; };
}

/// In a child, since the sanitizer's report would fail this process.
bool is_detected(const Scenario& scenario, const Injection& inject) {
  std::array<int, 2> pipe{};
  REQUIRE(::pipe(pipe.data()) == 0);
  std::fflush(stdout);
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(10);  // a hang proves nothing, since the machine may just be slow
    std::signal(SIGSEGV, SIG_DFL);
    ::dup2(pipe[1], STDERR_FILENO);
    // A kernel that reaches its deadline is waiting for a flag that has been overwritten.
    const std::string error =
        error_of<Error>([&] { require(scenario.run(inject).empty(), "wrong"); });
    if (error != "nothing was thrown") std::fputs("wrong result", stderr);
    ::_exit(0);
  }
  ::close(pipe[1]);
  std::string text;
  const auto is_caught = [&] {
    return text == Containing("ThreadSanitizer: data race") || text == Containing("wrong result");
  };
  for (char letter = 0; !is_caught() && ::read(pipe[0], &letter, 1) == 1;) text += letter;
  ::kill(child, SIGKILL);
  int status = 0;
  ::waitpid(child, &status, 0);
  ::close(pipe[0]);
  return is_caught() || (WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

/// The threads' order is left to chance, so a scenario gets several tries.
bool is_ever_detected(const std::vector<Scenario>& scenarios, const Injection& inject,
                      const Site* site = nullptr) {
  constexpr int tries = 10;
  for (int turn = 0; turn < tries; ++turn)
    for (const Scenario& scenario : scenarios)
      if ((site == nullptr || scenario.sites.contains(*site)) && is_detected(scenario, inject))
        return true;
  return false;
}

std::set<Site> sites_of(const std::vector<Scenario>& scenarios, Site::Kind kind) {
  std::set<Site> sites;
  for (const Scenario& scenario : scenarios)
    std::ranges::copy_if(scenario.sites, std::inserter(sites, sites.end()),
                         [&](const Site& site) { return site.kind == kind; });
  return sites;
}

int count_in_kernels(std::initializer_list<const char*> calls) {
  int count = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(TUTTI_SOURCE "/runtime/cuda/device")) {
    const bool only_declares = entry.path().filename() == "block.h";
    std::ifstream file(entry.path());
    for (std::string line; !only_declares && std::getline(file, line);)
      for (const char* call : calls) count += line == Containing(call) ? 1 : 0;
  }
  return count;
}

TEST_CASE("each barrier, acquire and release that is left out is caught") {
  if (!sees_races) return [] { MESSAGE("SKIPPED: it needs ThreadSanitizer"); }();
  const std::vector<Scenario> scenarios = make_scenarios();
  for (const auto& [kind, count] :
       {std::pair{Site::Kind::barrier, count_in_kernels({".sync_threads", ".sync_warp("})},
        {Site::Kind::acquire, count_in_kernels({".load_acquire(", ".load_entry("})},
        {Site::Kind::release, count_in_kernels({".store_release(", ".store_entry("})}}) {
    const std::set<Site> sites = sites_of(scenarios, kind);
    CHECK_MESSAGE(std::ssize(sites) == count, "no scenario comes to some site");
    for (const Site& site : sites)
      CHECK_MESSAGE(is_ever_detected(scenarios, bug_at(site, Bug::unordered), &site), site.file,
                    ":", site.line, " may be broken unnoticed");
  }
}

TEST_CASE("a kernel that waits for no credit, or leaves too early, is caught") {
  if (!sees_races) return [] { MESSAGE("SKIPPED: it needs ThreadSanitizer"); }();
  const std::vector<Scenario> scenarios = make_scenarios();
  const auto without = [](fake_cuda::PlanFault fault) {
    return [=](fake_cuda::Settings& settings) { settings.plan_fault = fault; };
  };
  using enum fake_cuda::PlanFault;
  CHECK(is_ever_detected({scenarios[staged_chain]}, without(no_credit_waits)));
  CHECK(is_ever_detected({scenarios[late_receiver]}, without(no_credit_waits)));
  CHECK(is_ever_detected({scenarios[between_copies]}, without(no_exit_waits)));
}

TEST_CASE("either flag of an LL packet that goes unchecked is caught") {
  const std::vector<Scenario> torn{make_scenarios()[torn_packets]};
  // The poll is the first of the kernel's loads. The others only diagnose, or read a store back.
  const std::set<Site> sites = sites_of(torn, Site::Kind::packet);
  REQUIRE(!sites.empty());
  for (const Bug bug : {Bug::first_flag, Bug::second_flag})
    CHECK(is_ever_detected(torn, bug_at(*sites.begin(), bug)));
}

TEST_CASE("with no fault injected, nothing is detected") {
  for (const Scenario& scenario : make_scenarios()) CHECK(!is_detected(scenario, {}));
}

}  // namespace
}  // namespace tutti::test
