// Runs schedules on every backend configuration, and checks the results against seeded data. If the
// environment variable TUTTI_MACHINE is set, find_configs() and configs_for() return only the
// configuration of that name.
#pragma once

#include <tutti/runtime/communicator.h>
#include <tutti/tools/workload/rank_buffers.h>

#include <functional>
#include <string>
#include <vector>

namespace tutti::test {

/// The function that every rank runs.
using RankBody = std::function<void(Communicator&)>;

/// One way to run ranks: the communicator's options, and the launcher that starts the ranks.
struct BackendConfig {
  std::string name = "cpu";
  CommunicatorOptions options{};
  std::function<void(int, const RankBody&, const CommunicatorOptions&)> launcher =
      Communicator::threads;
  /// Whether the ranks are forked processes. A CHECK that fails in one does not reach the test
  /// process, so such a rank must throw instead.
  bool forks = false;
  bool forces_ll = false;  ///< Whether adapt() changes the protocol to LL.
  int max_ranks = INT32_MAX;
  bool has_p2p = true;  ///< Whether the ranks can send and receive.

  void run(int ranks, const RankBody& body) const { launcher(ranks, body, options); }

  /// Returns `schedule` with the protocol that this configuration tests.
  VerifiedSchedule adapt(const VerifiedSchedule& schedule) const;
};

/// Returns the configurations of the cpu backend. The first has the default options. The others
/// have slices so small that a call takes many iterations.
std::vector<BackendConfig> cpu_configs();

/// Returns the GPU configurations. Each test program links its own definition, for fake CUDA, for
/// real GPUs or for none.
std::vector<BackendConfig> gpu_configs();

/// Selects configurations. An empty filter accepts all.
using ConfigFilter = std::function<bool(const BackendConfig&)>;

/// Returns the configurations that support `ranks` ranks and match both `filter` and TUTTI_MACHINE.
/// The list may be empty. Fails the test if TUTTI_MACHINE is not the name of a configuration.
std::vector<BackendConfig> find_configs(int ranks, const ConfigFilter& filter = {});

/// Like find_configs(), but reports the test as skipped if the list is empty, so that a loop over
/// the list cannot pass silently. CTest shows such a test as skipped even if it also fails. So a
/// test that has other checks to run when the list is empty must call find_configs() instead.
std::vector<BackendConfig> configs_for(int ranks, const ConfigFilter& filter = {});

/// Two ConfigFilters. The first accepts every configuration that uses GPUs, and the second only
/// those of them whose ranks are threads.
bool is_on_gpus(const BackendConfig& config);
bool is_threads_on_gpus(const BackendConfig& config);

/// Returns the configuration that runs the mpi backend over the in-process transport.
BackendConfig local_transport_config();

/// Returns a workload of `count` elements per part for each data type and each of its reductions.
std::vector<Workload> every_type_and_op(std::int64_t count);

/// Loads the schedule once and runs each workload on it, with seeded data. Returns a description of
/// the first wrong element, or "" if all are correct.
std::string run_seeded(const VerifiedSchedule& schedule, const std::vector<Workload>& workloads,
                       const BackendConfig& config = {}, const LoadOptions& options = {});

/// Checks that `body` does not throw on any configuration whose ranks can send and receive.
void run_with_p2p(int ranks, const RankBody& body);

/// Checks that run_seeded() finds no wrong element on any configuration.
void check_on_all_backends(const VerifiedSchedule& schedule, const std::vector<Workload>& workloads,
                           const LoadOptions& options = {});

}  // namespace tutti::test
