// Fault injection for kernels, which shows that the tests on fake CUDA can detect synchronization
// bugs. Each synchronizing line of the kernels is broken in turn, and must cause a ThreadSanitizer
// report, a segmentation fault, a wrong result or an error from tutti.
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

using fake_cuda::SyncFault;
using fake_cuda::SyncSite;

/// Returns a schedule whose execution plan is longer than one PlanPage, so that the kernel must
/// replace the page in its shared memory while it runs.
VerifiedSchedule many_copies() {
  constexpr int parts = 40;
  Collective reverse("reverse", {.ranks = 1}, {parts, parts});
  for (int part = 0; part < parts; ++part) reverse.expect(0, part, {{.index = parts - 1 - part}});
  return compiled(direct_program(reverse));
}

struct FaultScenario {
  VerifiedSchedule schedule;
  Workload workload;
  bool zero_copy = true;
  fake_cuda::Settings settings{.gpus = 2};
  Backend backend = Backend::cuda;
  RankBody body{};             ///< If set, two ranks run this instead of the schedule.
  bool spans_hosts = false;    ///< If set, three ranks on two hosts run `body`.
  std::set<SyncSite> sites{};  ///< The sites that a run without faults executes.

  std::string run(const std::function<void(fake_cuda::Settings&)>& inject = {}) const {
    fake_cuda::Settings injected = settings;
    if (inject) inject(injected);
    BackendConfig config{.options = {.backend = backend,
                                     .timeout = std::chrono::seconds(3),
                                     .slice_bytes = body ? 256 : 64,
                                     .max_blocks = 1,
                                     .staging_bytes = 1 << 20,
                                     .zero_copy = zero_copy}};
    if (!body) return run_seeded(schedule, {workload, workload}, on_fake_cuda(config, injected));
    if (spans_hosts) {
      config.options.gpus = {0, 1, 2};
      config.launcher = run_on_two_hosts<TransportKind::tagged>;
    }
    on_fake_cuda(config, injected).run(spans_hosts ? 3 : 2, body);
    return "";
  }
};

/// Copies from the broadcast's buffer on the same stream, right before and right after the
/// broadcast. The copies race with the peer's kernel if it accesses the buffer too early or too
/// late. Rank 1's first copy is delayed, so that it is still pending when the peer's kernel starts.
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

/// Delays the receiver's stream, so that a sender that does not wait for credits overwrites unread
/// slots.
void broadcast_to_late_receiver(Communicator& comm) {
  const GpuFloats data(comm, 1024, static_cast<float>(1 - comm.rank()));
  comm.broadcast(data.all(), 0);
  if (comm.rank() == 1) cudaLaunchHostFunc(nullptr, [](void*) { ::usleep(50'000); }, nullptr);
  comm.broadcast(data.all(), 0);
  comm.synchronize();
}

/// Runs one LL broadcast for enough iterations that the receiver overwrites its stale flags. If the
/// receiver sends its credit before all its threads have finished that, they overwrite new data.
void broadcast_during_flag_overwrite(Communicator& comm) {
  const GpuFloats data(comm, 2048, static_cast<float>(1 - comm.rank()));
  comm.broadcast(data.all(), 0);
  comm.synchronize();
  data.require_all(1);
}

/// Rank 0 stores to the pool of rank 2, which is on its host. Both streams are delayed until all
/// kernels are queued, so that nothing but the sync kernels orders the two GPUs.
void broadcast_within_host(Communicator& comm) {
  const Plan plan = comm.load(built_in("broadcast_direct", "full:3"));
  const GpuFloats data(comm, 64, 1);
  comm.barrier();
  cudaLaunchHostFunc(nullptr, [](void*) { ::usleep(50'000); }, nullptr);
  comm.run(plan, data.all(), data.all());
  comm.synchronize();
}

/// Transposes a matrix of several tiles, so that a block reuses its square of shared memory.
void transpose_in_transfer(Communicator& comm) {
  constexpr int side = 130;
  const Layout layout({side, side}, Mesh({2}), {Replicate{}});
  const TensorExpr transposed = TensorExpr("w").transpose(0, 1);
  const TransferPlan plan =
      comm.plan_transfer(std::array{TensorDesc{"w", layout}},
                         std::array{TensorDesc{"w", layout, DataType::f32, transposed}});
  const GpuFloats source(comm, side * side, 1);
  const GpuFloats target(comm, side * side, 0);
  comm.run(plan, std::array{LocalTensor{source.all().data, DataType::f32, {side, side}}},
           std::array{LocalTensor{target.all().data, DataType::f32, {side, side}}});
  target.require_all(1);
}

/// Indices of the first scenarios that make_scenarios() returns.
enum ScenarioIndex : std::uint8_t { staged_chain, late_receiver, torn_packets, between_copies };

std::vector<FaultScenario> make_scenarios() {
  const auto chain = [](Protocol protocol) {
    return built_in("reduce_tree", "full:2", {}, {.protocol = protocol});
  };
  const VerifiedSchedule pairs = built_in("allreduce_allpairs", "full:3");
  const VerifiedSchedule wide_rows =
      compile_reshard(Reshard(layout_of("8x64|2|S(0)"), layout_of("8x64|2|S(1)")));
  // Because this alltoall is in place, the plan's second level overwrites data that other threads
  // read in the first. So the LL kernel needs its barrier between levels.
  const VerifiedSchedule swap =
      built_in("alltoall_direct", "full:3", {"in_place=true"}, {.protocol = Protocol::ll});
  const Workload sum{.part_count = 2000};
  const Workload uneven_mean{DataType::f32, Op::avg, 500};
  std::vector<FaultScenario> scenarios{
      {chain(Protocol::simple), sum, /*zero_copy=*/false},
      {.schedule = pairs, .workload = {}, .body = broadcast_to_late_receiver},
      {chain(Protocol::ll), {.part_count = 100}, true, {.gpus = 2, .tears_packets = true}},
      {.schedule = pairs, .workload = {}, .body = broadcast_between_copies},
      {.schedule = pairs,
       .workload = {},
       .settings = {.tears_packets = true},
       .body = broadcast_during_flag_overwrite},
      {.schedule = pairs,
       .workload = {},
       .settings = {.allows_ipc_within_process = true},
       .body = broadcast_within_host,
       .spans_hosts = true},
      {.schedule = pairs, .workload = {}, .body = transpose_in_transfer},
      {pairs, uneven_mean},
      {swap, {.part_count = 6}},
      {wide_rows, {}},
      {many_copies(), {.part_count = 40}},
      {many_copies(), {.part_count = 40}, true, {}, Backend::nccl}};
  for (FaultScenario& scenario : scenarios)
    scenario.sites = fake_cuda::collect_sync_sites([&] { CHECK(scenario.run() == ""); });
  return scenarios;
}

using Injection = std::function<void(fake_cuda::Settings&)>;

Injection inject_at(const SyncSite& site, SyncFault fault) {
  return [=](fake_cuda::Settings& settings) { settings.sync_fault = {site, fault}; };
}

/// Returns whether one run detects the injected fault. The run is in a child process, because a
/// ThreadSanitizer report would make the test process itself fail.
bool is_detected(const FaultScenario& scenario, const Injection& inject) {
  std::array<int, 2> pipe{};
  REQUIRE(::pipe(pipe.data()) == 0);
  std::fflush(stdout);
  const pid_t child = ::fork();
  if (child == 0) {
    // SIGALRM ends a run that hangs. That is not a detection, because the machine may just be slow.
    ::alarm(10);
    std::signal(SIGSEGV, SIG_DFL);
    ::dup2(pipe[1], STDERR_FILENO);
    // Any error from tutti is a detection. That includes the communicator's timeout, which occurs
    // when a kernel waits for an LL flag that has been overwritten.
    const std::string error =
        error_of<Error>([&] { require(scenario.run(inject).empty(), "wrong"); });
    if (error != "nothing was thrown") std::fputs("the run failed", stderr);
    ::_exit(0);
  }
  ::close(pipe[1]);
  std::string text;
  const auto is_caught = [&] {
    return text == Containing("ThreadSanitizer: data race") || text == Containing("the run failed");
  };
  for (char character = 0; !is_caught() && ::read(pipe[0], &character, 1) == 1;) text += character;
  ::kill(child, SIGKILL);
  int status = 0;
  ::waitpid(child, &status, 0);
  ::close(pipe[0]);
  return is_caught() || (WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

/// Returns whether any scenario detects the fault in several tries, because detection depends on
/// thread timing. If `site` is not null, runs only the scenarios that execute that site.
bool is_ever_detected(const std::vector<FaultScenario>& scenarios, const Injection& inject,
                      const SyncSite* site = nullptr) {
  constexpr int tries = 10;
  for (int attempt = 0; attempt < tries; ++attempt)
    for (const FaultScenario& scenario : scenarios)
      if ((site == nullptr || scenario.sites.contains(*site)) && is_detected(scenario, inject))
        return true;
  return false;
}

std::set<SyncSite> sites_of(const std::vector<FaultScenario>& scenarios, SyncSite::Kind kind) {
  std::set<SyncSite> sites;
  for (const FaultScenario& scenario : scenarios)
    std::ranges::copy_if(scenario.sites, std::inserter(sites, sites.end()),
                         [&](const SyncSite& site) { return site.kind == kind; });
  return sites;
}

/// Returns how many lines of kernel source make one of `calls`, ignoring comments.
int count_in_kernels(std::initializer_list<const char*> calls) {
  int count = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(TUTTI_SOURCE "/runtime/cuda/device")) {
    const bool only_declares = entry.path().filename() == "block.h";
    std::ifstream file(entry.path());
    for (std::string line; !only_declares && std::getline(file, line);)
      for (const char* call : calls)
        count += line.substr(0, line.find("//")) == Containing(call) ? 1 : 0;
  }
  return count;
}

TEST_CASE("removing any barrier, acquire or release from a kernel is detected") {
  if (!has_thread_sanitizer) return [] { MESSAGE("SKIPPED: it needs ThreadSanitizer"); }();
  const std::vector<FaultScenario> scenarios = make_scenarios();
  for (const auto& [kind, count] :
       {std::pair{SyncSite::Kind::barrier, count_in_kernels({".sync_threads", ".sync_warp("})},
        {SyncSite::Kind::acquire, count_in_kernels({".load_acquire(", ".load_entry("})},
        {SyncSite::Kind::release, count_in_kernels({".store_release(", ".store_entry("})}}) {
    const std::set<SyncSite> sites = sites_of(scenarios, kind);
    REQUIRE(!sites.empty());
    CHECK_MESSAGE(std::ssize(sites) == count, "the scenarios do not execute every site");
    for (const SyncSite& site : sites)
      CHECK_MESSAGE(is_ever_detected(scenarios, inject_at(site, SyncFault::unordered), &site),
                    site.file, ":", site.line, ": a fault here is not detected");
  }
}

TEST_CASE("removing a plan's credit waits or exit waits is detected") {
  if (!has_thread_sanitizer) return [] { MESSAGE("SKIPPED: it needs ThreadSanitizer"); }();
  const std::vector<FaultScenario> scenarios = make_scenarios();
  const auto without = [](fake_cuda::PlanFault fault) {
    return [=](fake_cuda::Settings& settings) { settings.plan_fault = fault; };
  };
  using enum fake_cuda::PlanFault;
  CHECK(is_ever_detected({scenarios[staged_chain]}, without(no_credit_waits)));
  CHECK(is_ever_detected({scenarios[late_receiver]}, without(no_credit_waits)));
  CHECK(is_ever_detected({scenarios[between_copies]}, without(no_exit_waits)));
}

TEST_CASE("ignoring either flag of an LL packet is detected") {
  const std::vector<FaultScenario> torn{make_scenarios()[torn_packets]};
  // Only the packet load that polls for data depends on the flags to deliver correct data, so it is
  // enough that one site detects the fault. The LL kernel's other packet loads describe a failed
  // wait, or read back the thread's own stores.
  const std::set<SyncSite> sites = sites_of(torn, SyncSite::Kind::packet);
  REQUIRE(!sites.empty());
  for (const SyncFault fault : {SyncFault::first_flag, SyncFault::second_flag})
    CHECK(std::ranges::any_of(sites, [&](const SyncSite& site) {
      return is_ever_detected(torn, inject_at(site, fault));
    }));
}

TEST_CASE("with no fault injected, nothing is detected") {
  for (const FaultScenario& scenario : make_scenarios()) CHECK(!is_detected(scenario, {}));
}

}  // namespace
}  // namespace tutti::test
