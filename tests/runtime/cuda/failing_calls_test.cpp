// Makes each call to CUDA and NCCL fail in turn. The run must end, with that error or the right
// numbers, and with nothing left behind.
#include <tutti/tests/runtime/cuda/fake_cuda_backends.h>
#include <tutti/tests/runtime/gpu_floats.h>
#include <tutti/tests/support/schedules.h>

#include <algorithm>

namespace tutti::test {
namespace {

/// Destructors call these, and have nobody to tell.
bool is_called_in_teardown(const std::string& function) {
  const std::set<std::string> names{
      "cudaFree",         "cudaFreeAsync",     "cudaFreeHost",          "cudaEventQuery",
      "cudaEventDestroy", "cudaStreamDestroy", "cudaIpcCloseMemHandle", "ncclCommFinalize",
      "ncclCommDestroy",  "ncclCommAbort"};
  return names.contains(function);
}

void fail_each_call(const Machine& machine, int ranks, fake_cuda::Settings settings) {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:" + std::to_string(ranks));
  const auto body = [&](Communicator& comm) {
    comm.load(ring);
    sum_ones(comm, 12);
  };
  std::map<std::string, int> calls;
  {
    const fake_cuda::FakeCuda gpus(settings);
    machine.run(ranks, body);
    calls = fake_cuda::calls();
  }
  for (const auto& [function, count] : calls) {
    // Those that are polled or asked at every turn are sampled.
    const int stride = 1 + count / trials(24);
    int reported = 0;
    for (int number = 1; number <= count; number += stride) {
      INFO(function, " #", number);
      settings.failure = {function, number};
      const std::string error =
          error_of<EnvironmentError>([&] { on_stand_in(machine, settings).run(ranks, body); });
      if (error == "nothing was thrown") continue;
      ++reported;
      CHECK(error == Containing("planted failure"));
    }
    CHECK_MESSAGE((reported > 0 || is_called_in_teardown(function)), function, " goes unchecked");
  }
}

TEST_CASE("any call may fail among threads") {
  fail_each_call({.options = {.backend = Backend::cuda}}, 3, {.gpus = 2, .warps = 1});
}

TEST_CASE("any call may fail among processes") {
  fail_each_call({.options = {.backend = Backend::cuda}, .launcher = Communicator::processes}, 2,
                 {.warps = 1});
}

TEST_CASE("any call may fail under NCCL") {
  fail_each_call({.options = {.backend = Backend::nccl, .timeout = std::chrono::seconds(1)}}, 2,
                 {.warps = 1});
}

}  // namespace
}  // namespace tutti::test
