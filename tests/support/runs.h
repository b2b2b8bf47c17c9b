// Runs schedules on each back end.
#pragma once

#include <tutti/runtime/communicator.h>
#include <tutti/tools/workload/rank_buffers.h>

#include <functional>
#include <string>
#include <vector>

namespace tutti::test {

using Body = std::function<void(Communicator&)>;

struct Machine {
  std::string name = "cpu";
  CommunicatorOptions options{};
  std::function<void(int, const Body&, const CommunicatorOptions&)> launcher =
      Communicator::threads;
  bool forks = false;  ///< Its ranks can report only by throwing.
  bool runs_as_ll = false;
  int max_ranks = INT32_MAX;

  void run(int ranks, const Body& body) const { launcher(ranks, body, options); }
  VerifiedSchedule adapt(const VerifiedSchedule& schedule) const;
};

/// Those whose slices are so small that every call has many iterations come after the first.
std::vector<Machine> cpu_machines();

/// Each test program links its own: the stand-in's, real ones, or none.
std::vector<Machine> gpu_machines();

/// All that hold so many ranks; or only the one that TUTTI_MACHINE names.
std::vector<Machine> machines(int ranks);

/// Those of them that use GPUs, and those that also use threads.
std::vector<Machine> machines_with_gpus(int ranks);
std::vector<Machine> threads_on_gpus(int ranks);

Machine in_rounds();

std::vector<Workload> every_type_and_op(std::int64_t count);

/// Runs each workload in turn on one plan, with seeded data. Returns the first wrong element, or
/// "".
std::string run_seeded(const VerifiedSchedule& schedule, const std::vector<Workload>& workloads,
                       const Machine& machine = {}, const LoadOptions& options = {});

/// The same on every machine, each of which must get all right.
void sweep(const VerifiedSchedule& schedule, const std::vector<Workload>& workloads,
           const LoadOptions& options = {});

}  // namespace tutti::test
