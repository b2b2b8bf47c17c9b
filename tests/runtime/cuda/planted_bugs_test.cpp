// Shows that the emulation can fail. Every line of the kernels that orders memory is broken in
// turn, and ThreadSanitizer, a crash or a wrong result must give it away.
#include <tutti/tests/runtime/cuda/stand_in_machines.h>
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

using stand_in::Bug;
using stand_in::Site;

struct Scene {
  VerifiedSchedule schedule;
  Workload workload;
  stand_in::Settings settings{.gpus = 2, .lanes = 3};
  Backend backend = Backend::cuda;
  Body body{};  ///< In place of the workload.
  std::set<Site> sites{};

  std::string play(std::optional<std::pair<Site, Bug>> bug = {}) const {
    stand_in::Settings own = settings;
    own.planted = std::move(bug);
    const Machine machine{
        .options = {.backend = backend, .timeout = std::chrono::seconds(5), .slice_bytes = 64}};
    if (!body) return run_seeded(schedule, {workload, workload}, on_stand_in(machine, own));
    on_stand_in(machine, own).run(2, body);
    return "";
  }
};

/// The receiver's buffer has yet to be read when the sender's kernel starts.
void broadcast_behind_a_copy(Communicator& comm) {
  constexpr int count = 64;
  const Plan plan = comm.load(built_in("broadcast_tree", "full:2"));
  const GpuFloats data(comm, count, 1);
  const GpuFloats copy(comm, count, 0);
  comm.barrier();
  if (comm.rank() == 1) {
    cudaLaunchHostFunc(nullptr, [](void*) { ::usleep(50'000); }, nullptr);
    cudaMemcpyAsync(copy.all().data, data.all().data, count * sizeof(float), cudaMemcpyDefault);
  }
  comm.run(plan, data.all(), data.all());
  comm.synchronize();
}

std::vector<Scene> make_scenes() {
  const auto chain = [](Protocol protocol) {
    return built_in("reduce_tree", "full:2", {}, {.protocol = protocol});
  };
  const VerifiedSchedule pairs = built_in("allreduce_allpairs", "full:3");
  // It writes its input, so each block works on what the other has put on the stage.
  const VerifiedSchedule staged(sketch(R"(
      allreduce ngpus=1 nchunksperloop=2 inplace=0 outofplace=1
      gpu
      tb
      cpy i1 o1
      cpy o1 i1
      tb
      cpy i0 o0
      cpy o0 i0)"));
  const Workload sum{.part_count = 2000};
  const Workload uneven_mean{DataType::f32, Op::avg, 500};
  std::vector<Scene> scenes{
      {chain(Protocol::simple), sum},
      {chain(Protocol::ll), sum, {.gpus = 2, .orders_lines = true}},
      {chain(Protocol::ll), {.part_count = 100}, {.gpus = 2, .tears_lines = true}},
      {.schedule = pairs, .workload = {}, .body = broadcast_behind_a_copy},
      {staged, sum},
      {pairs, uneven_mean},
      {built_in("allreduce_ring", "full:1"), {.part_count = 8}},
      {pairs, uneven_mean, {}, Backend::nccl}};
  for (Scene& scene : scenes) scene.sites = stand_in::survey([&] { CHECK(scene.play() == ""); });
  return scenes;
}

/// In a child, since the sanitizer's report would fail this process.
bool gives_away(const Scene& scene, const Site& site, Bug bug) {
  std::array<int, 2> pipe{};
  REQUIRE(::pipe(pipe.data()) == 0);
  std::fflush(stdout);
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(10);  // a hang proves nothing, since the machine may just be slow
    std::signal(SIGSEGV, SIG_DFL);
    ::dup2(pipe[1], STDERR_FILENO);
    error_of<Error>([&] {
      if (!scene.play({{site, bug}}).empty()) std::fputs("wrong result", stderr);
    });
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

/// The threads' order is left to chance, so a scene gets several tries.
void check_caught(const std::vector<Scene>& scenes, const Site& site, Bug bug) {
  constexpr int tries = 10;
  bool is_caught = false;
  for (int turn = 0; turn < tries && !is_caught; ++turn)
    is_caught = std::ranges::any_of(scenes, [&](const Scene& scene) {
      return scene.sites.contains(site) && gives_away(scene, site, bug);
    });
  CHECK_MESSAGE(is_caught, site.file, ":", site.line, " may be broken unnoticed");
}

std::set<Site> sites_of(const std::vector<Scene>& scenes,
                        const std::function<bool(const Site&)>& is_wanted) {
  std::set<Site> sites;
  for (const Scene& scene : scenes)
    std::ranges::copy_if(scene.sites, std::inserter(sites, sites.end()), is_wanted);
  REQUIRE(!sites.empty());
  return sites;
}

int count_in_kernels(const std::string& call) {
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(TUTTI_SOURCE "/runtime/cuda")) {
    const bool only_declares = entry.path().filename() == "block.h";
    std::ifstream file(entry.path());
    for (std::string line; !only_declares && std::getline(file, line);)
      count += line == Containing(call) ? 1 : 0;
  }
  return count;
}

TEST_CASE("each barrier, acquire and release that is left out is caught") {
  if (!sees_races) return [] { MESSAGE("SKIPPED: it needs ThreadSanitizer"); }();
  const std::vector<Scene> scenes = make_scenes();
  for (const auto& [kind, call] : {std::pair{Site::Kind::barrier, ".all("},
                                   {Site::Kind::acquire, ".load_acquire("},
                                   {Site::Kind::release, ".store_release("}}) {
    const std::set<Site> sites =
        sites_of(scenes, [wanted = kind](const Site& site) { return site.kind == wanted; });
    CHECK_MESSAGE(std::ssize(sites) == count_in_kernels(call), "no scene comes to some ", call);
    for (const Site& site : sites) check_caught(scenes, site, Bug::unordered);
  }
}

TEST_CASE("a sender that waits for no credit is caught, under each protocol") {
  if (!sees_races) return [] { MESSAGE("SKIPPED: it needs ThreadSanitizer"); }();
  const std::vector<Scene> scenes = make_scenes();
  for (const Site& site : sites_of(scenes, [](const Site& any) { return any.file == "fifos.h"; }))
    for (const int protocol : {0, 1}) check_caught({scenes[protocol]}, site, Bug::never_waits);
}

TEST_CASE("either flag of an LL line that goes unchecked is caught") {
  const std::vector<Scene> scenes = make_scenes();
  for (const Site& site :
       sites_of(scenes, [](const Site& any) { return any.kind == Site::Kind::line; }))
    for (const Bug bug : {Bug::first_flag, Bug::second_flag}) check_caught({scenes[2]}, site, bug);
}

}  // namespace
}  // namespace tutti::test
