#include <tutti/tests/runtime/cuda/stand_in_machines.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {

Machine on_stand_in(Machine machine, const stand_in::Settings& settings) {
  machine.launcher = [settings, launcher = machine.launcher](int ranks, const Body& body,
                                                             const CommunicatorOptions& options) {
    const stand_in::StandIn gpus(settings);
    try {
      launcher(ranks, body, options);
    } catch (const Error&) {
      CHECK(stand_in::complaints() == "");
      throw;
    }
    CHECK(stand_in::complaints() == "");
  };
  return machine;
}

// Slices are small, so that the FIFOs wrap and every stripe has several passes.
std::vector<Machine> gpu_machines() {
  using enum Backend;
  std::vector<Machine> all{
      on_stand_in({"one-gpu", {.backend = cuda, .slice_bytes = 512, .gpus = {1}}}),
      on_stand_in({"gpus", {.backend = cuda, .slice_bytes = 256}}, {.gpus = 3, .lanes = 2}),
      on_stand_in({.name = "one-gpu-ll",
                   .options = {.backend = cuda, .slice_bytes = 256},
                   .runs_as_ll = true},
                  {.gpus = 1, .lanes = 2}),
      on_stand_in(
          {.name = "gpus-ll", .options = {.backend = cuda, .slice_bytes = 64}, .runs_as_ll = true},
          {.gpus = 2, .lanes = 2, .orders_lines = true}),
      on_stand_in(
          {.name = "nccl", .options = {.backend = nccl, .slice_bytes = 64}, .most_ranks = 8},
          {.lanes = 2})};
  // ThreadSanitizer would take what is ordered by way of another process for a race.
  if (!sees_races)
    all.push_back(
        on_stand_in({.name = "processes",
                     .options = {.backend = cuda, .slice_bytes = 1024, .shared_bytes = 1 << 20},
                     .launcher = Communicator::processes,
                     .forks = true},
                    {.lanes = 2}));
  return all;
}

}  // namespace tutti::test
