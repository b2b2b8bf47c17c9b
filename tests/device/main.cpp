// Runs the bodies that every back end must pass on real GPUs. It exits 3 where there is none.
#define DOCTEST_CONFIG_IMPLEMENT
#include <tutti/runtime/comm/backends.h>
#include <tutti/tests/support/runs.h>
#include <tutti/tests/support/testing.h>

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

// NOLINTBEGIN(concurrency-mt-unsafe): there is no other thread yet
namespace tutti::test {
namespace {

/// In a child, since a process that has used CUDA cannot fork ranks that use it.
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

int gpus() {
  static const int count = count_gpus();
  return count;
}

/// NCCL refuses two ranks on one GPU, unless it takes them for ranks on two hosts.
void as_hosts(int ranks, const Body& body, const CommunicatorOptions& options) {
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

std::vector<Machine> gpu_machines() {
  using enum Backend;
  std::vector<Machine> all{
      {"one-gpu", {.backend = cuda, .gpus = {0}}},
      {"one-gpu-staged", {.backend = cuda, .gpus = {0}, .zero_copy = false}},
      {"one-gpu-tiny-slices",
       {.backend = cuda, .slice_bytes = 64, .gpus = {0}, .zero_copy = false}},
      {.name = "one-gpu-ll", .options = {.backend = cuda, .gpus = {0}}, .runs_as_ll = true}};
  if (gpus() > 1) {
    all.push_back({"gpus", {.backend = cuda}});
    all.push_back({"gpus-staged", {.backend = cuda, .zero_copy = false}});
    all.push_back({.name = "gpus-ll", .options = {.backend = cuda}, .runs_as_ll = true});
  }
  // These may need a new process, or an NCCL, so they run only by name.
  if (std::getenv("TUTTI_MACHINE") == nullptr) return all;
  all.push_back({.name = "nccl", .options = {.backend = nccl}, .max_ranks = gpus()});
  all.push_back({"processes", {.backend = cuda}, Communicator::processes, /*forks=*/true});
  all.push_back({"nccl-as-hosts", {.backend = nccl}, as_hosts, /*forks=*/true});
  return all;
}

}  // namespace tutti::test
// NOLINTEND(concurrency-mt-unsafe)

int main(int argc, char** argv) {
  if (tutti::test::gpus() == 0) return 3;
  if (argc != 2 || std::string_view(argv[1]) != "--count-gpus")
    return doctest::Context(argc, argv).run();
  fmt::print("{}\n", tutti::test::gpus());
}
