#include <tutti/compiler/schedule/schedule.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/tests/support/backend_config.h>
#include <tutti/tests/support/local_transport.h>
#include <tutti/tests/support/testing.h>
#include <tutti/tools/workload/seeded_data.h>

#include <fmt/core.h>

#include <cstdlib>

namespace tutti::test {

VerifiedSchedule BackendConfig::adapt(const VerifiedSchedule& schedule) const {
  if (!forces_ll) return schedule;
  Schedule changed = schedule.schedule();
  changed.protocol = Protocol::ll;
  return VerifiedSchedule(std::move(changed));
}

std::vector<BackendConfig> cpu_configs() {
  return {{},
          {"cpu-in-slices", {.slice_bytes = 4096}},
          {"cpu-staged", {.slice_bytes = 256, .zero_copy = false}},
          {"cpu-tiny-slices", {.slice_bytes = 16}}};
}

BackendConfig local_transport_config() {
  return {.name = "rounds",
          .options = {.slice_bytes = 2048},
          .launcher = [](int ranks, const RankBody& body,
                         const auto& options) { run_on_mpi_backend(ranks, options, body); },
          .has_p2p = false};
}

std::vector<BackendConfig> find_configs(int ranks, const ConfigFilter& filter) {
  std::vector<BackendConfig> configs = cpu_configs();
  configs.push_back(local_transport_config());
  configs.push_back({.name = "hosts",
                     .options = {.shared_bytes = 1 << 30},
                     .launcher = run_on_two_hosts<TransportKind::tagged>,
                     .max_ranks = 8});
  for (const BackendConfig& config : gpu_configs()) configs.push_back(config);
  const char* chosen = std::getenv("TUTTI_MACHINE");  // NOLINT(concurrency-mt-unsafe)
  if (chosen != nullptr) {
    std::erase_if(configs, [&](const BackendConfig& config) { return config.name != chosen; });
    // A REQUIRE here would count as an assertion even when it passes. tools/gpu-check could then
    // not detect a run in which every test was skipped, which it does by counting assertions.
    if (configs.empty())
      FAIL("TUTTI_MACHINE is '", std::string(chosen), "', but no configuration has that name");
  }
  std::erase_if(configs, [&](const BackendConfig& config) {
    return config.max_ranks < ranks || (filter && !filter(config));
  });
  return configs;
}

std::vector<BackendConfig> configs_for(int ranks, const ConfigFilter& filter) {
  std::vector<BackendConfig> configs = find_configs(ranks, filter);
  if (configs.empty())
    MESSAGE("SKIPPED: no backend configuration can run this test on ", ranks, " ranks");
  return configs;
}

bool is_on_gpus(const BackendConfig& config) { return uses_gpus(config.options.backend); }

bool is_threads_on_gpus(const BackendConfig& config) { return is_on_gpus(config) && !config.forks; }

std::vector<Workload> every_type_and_op(std::int64_t count) {
  std::vector<Workload> workloads;
  for (std::size_t type = 0; type < data_type_names.size(); ++type)
    for (std::size_t op = 0; op < op_names.size(); ++op)
      if (can_reduce(static_cast<DataType>(type), static_cast<Op>(op)))
        workloads.push_back({static_cast<DataType>(type), static_cast<Op>(op), count});
  return workloads;
}

std::string run_seeded(const VerifiedSchedule& schedule, const std::vector<Workload>& workloads,
                       const BackendConfig& config, const LoadOptions& options) {
  const VerifiedSchedule adapted = config.adapt(schedule);
  const auto body = [&](Communicator& communicator) {
    const Plan plan = communicator.load(adapted, options);
    for (std::uint64_t seed = 0; const Workload& workload : workloads) {
      const RankBuffers buffers(communicator, plan.collective(), workload);
      const SeededData data(plan.collective(), communicator.rank(), workload, ++seed);
      data.prepare(buffers);
      buffers.run(plan);
      communicator.synchronize();
      if (const WrongElements wrong = data.check(buffers); wrong.count > 0)
        throw ProgramError(fmt::format("on {}, {} of {} x {}: {}", config.name, name(workload.op),
                                       workload.part_count, name(workload.type), wrong.first));
    }
  };
  try {
    config.run(schedule.schedule().ranks, body);
  } catch (const ProgramError& error) {
    return error.what();
  }
  return "";
}

void run_with_p2p(int ranks, const RankBody& body) {
  const auto accepts = [](const BackendConfig& config) {
    return config.has_p2p && !config.forces_ll;
  };
  for (const BackendConfig& config : configs_for(ranks, accepts)) {
    INFO(config.name);
    CHECK_NOTHROW(config.run(ranks, body));
  }
}

void check_on_all_backends(const VerifiedSchedule& schedule, const std::vector<Workload>& workloads,
                           const LoadOptions& options) {
  for (const BackendConfig& config : configs_for(schedule.schedule().ranks)) {
    INFO(config.name);
    CHECK(run_seeded(schedule, workloads, config, options) == "");
  }
}

}  // namespace tutti::test
