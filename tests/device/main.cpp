// The main() of device_tests, which runs the tests of runtime/backends/ on real GPUs. It exits with
// status 3 if there is no GPU. With --count-gpus, it only prints the number of GPUs.
#define DOCTEST_CONFIG_IMPLEMENT
#include <tutti/runtime/comm/backends.h>
#include <tutti/tests/support/backend_config.h>
#include <tutti/tests/support/testing.h>

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

// NOLINTBEGIN(concurrency-mt-unsafe): there is no other thread yet
namespace tutti::test {
namespace {

/// Counts the GPUs in a child process, because a process that has used CUDA cannot fork ranks that
/// use it.
int count_gpus() {
  const pid_t child = ::fork();
  if (child == 0) {
    try {
      ::_exit(length(all_gpus()));
    } catch (const Error& error) {
      fmt::print(stderr, "{}\n", error.what());
      ::_exit(0);
    }
  }
  int status = 0;
  return ::waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

int gpu_count() {
  static const int count = count_gpus();
  return count;
}

/// Launches processes that each claim to be on a different host, because NCCL otherwise rejects two
/// ranks on one GPU.
void launch_as_separate_hosts(int ranks, const RankBody& body, const CommunicatorOptions& options) {
  Communicator::processes(ranks, [&](Communicator& first) {
    ::setenv("NCCL_HOSTID", fmt::format("tutti{}", first.rank()).c_str(), 1);
    ::setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    Communicator second = Communicator::from_allgather(
        first.rank(), ranks, [&](auto own, auto all) { first.exchange(own, all); },
        spread_over_gpus(options));
    body(second);
  });
}

}  // namespace

std::vector<BackendConfig> gpu_configs() {
  using enum Backend;
  std::vector<BackendConfig> all{
      {"one-gpu", {.backend = cuda, .gpus = {0}}},
      {"one-gpu-staged", {.backend = cuda, .gpus = {0}, .zero_copy = false}},
      {"one-gpu-tiny-slices",
       {.backend = cuda, .slice_bytes = 64, .gpus = {0}, .zero_copy = false}},
      {.name = "one-gpu-ll", .options = {.backend = cuda, .gpus = {0}}, .forces_ll = true}};
  if (gpu_count() > 1) {
    all.push_back({"gpus", {.backend = cuda}});
    all.push_back({"gpus-staged", {.backend = cuda, .zero_copy = false}});
    all.push_back({.name = "gpus-ll", .options = {.backend = cuda}, .forces_ll = true});
  }
  // The remaining configurations need a fresh process or NCCL, so they run only when named.
  if (std::getenv("TUTTI_MACHINE") == nullptr) return all;
  all.push_back({.name = "nccl", .options = {.backend = nccl}, .max_ranks = gpu_count()});
  all.push_back({"processes", {.backend = cuda}, Communicator::processes, /*forks=*/true});
  all.push_back({"nccl-as-hosts", {.backend = nccl}, launch_as_separate_hosts, /*forks=*/true});
  return all;
}

}  // namespace tutti::test
// NOLINTEND(concurrency-mt-unsafe)

int main(int argc, char** argv) {
  if (tutti::test::gpu_count() == 0) return 3;
  if (argc != 2 || std::string_view(argv[1]) != "--count-gpus")
    return doctest::Context(argc, argv).run();
  fmt::print("{}\n", tutti::test::gpu_count());
}
