#include <tutti/compiler/schedule/schedule.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/tests/support/local_transport.h>
#include <tutti/tests/support/runs.h>
#include <tutti/tests/support/testing.h>
#include <tutti/tools/workload/seeded_data.h>

#include <fmt/core.h>

#include <cstdlib>

namespace tutti::test {

VerifiedSchedule Machine::adapt(const VerifiedSchedule& schedule) const {
  if (!runs_as_ll) return schedule;
  Schedule changed = schedule.schedule();
  changed.protocol = Protocol::ll;
  return VerifiedSchedule(std::move(changed));
}

std::vector<Machine> cpu_machines() {
  return {{},
          {"cpu-in-slices", {.slice_bytes = 4096}},
          {"cpu-staged", {.slice_bytes = 256, .zero_copy = false}},
          {"cpu-tiny-slices", {.slice_bytes = 16}}};
}

Machine in_rounds() {
  return {"rounds", {.slice_bytes = 2048}, [](int ranks, const Body& body, const auto& options) {
            run_on_messages(ranks, options, body);
          }};
}

std::vector<Machine> machines(int ranks) {
  std::vector<Machine> all = cpu_machines();
  all.push_back(in_rounds());
  for (const Machine& machine : gpu_machines()) all.push_back(machine);
  const char* chosen = std::getenv("TUTTI_MACHINE");  // NOLINT(concurrency-mt-unsafe)
  if (chosen != nullptr) {
    std::erase_if(all, [&](const Machine& machine) { return machine.name != chosen; });
    REQUIRE_MESSAGE(!all.empty(), "TUTTI_MACHINE names none");
  }
  std::erase_if(all, [&](const Machine& machine) { return machine.max_ranks < ranks; });
  return all;
}

std::vector<Machine> machines_with_gpus(int ranks) {
  std::vector<Machine> some = machines(ranks);
  std::erase_if(some, [](const Machine& machine) { return !uses_gpus(machine.options.backend); });
  return some;
}

std::vector<Machine> threads_on_gpus(int ranks) {
  std::vector<Machine> some = machines_with_gpus(ranks);
  std::erase_if(some, [](const Machine& machine) { return machine.forks; });
  return some;
}

std::vector<Workload> every_type_and_op(std::int64_t count) {
  std::vector<Workload> workloads;
  for (std::size_t type = 0; type < data_type_names.size(); ++type)
    for (std::size_t op = 0; op < op_names.size(); ++op)
      workloads.push_back({static_cast<DataType>(type), static_cast<Op>(op), count});
  return workloads;
}

std::string run_seeded(const VerifiedSchedule& schedule, const std::vector<Workload>& workloads,
                       const Machine& machine, const LoadOptions& options) {
  const VerifiedSchedule adapted = machine.adapt(schedule);
  const auto body = [&](Communicator& communicator) {
    const Plan plan = communicator.load(adapted, options);
    for (std::uint64_t seed = 0; const Workload& workload : workloads) {
      const RankBuffers buffers(communicator, plan.collective(), workload);
      const SeededData data(plan.collective(), communicator.rank(), workload, ++seed);
      data.prepare(buffers);
      buffers.run(plan);
      communicator.synchronize();
      if (const WrongElements wrong = data.check(buffers); wrong.count > 0)
        throw ProgramError(fmt::format("on {}, {} of {} x {}: {}", machine.name, name(workload.op),
                                       workload.part_count, name(workload.type), wrong.first));
    }
  };
  try {
    machine.run(schedule.schedule().ranks, body);
  } catch (const ProgramError& error) {
    return error.what();
  }
  return "";
}

void sweep(const VerifiedSchedule& schedule, const std::vector<Workload>& workloads,
           const LoadOptions& options) {
  for (const Machine& machine : machines(schedule.schedule().ranks)) {
    INFO(machine.name);
    CHECK(run_seeded(schedule, workloads, machine, options) == "");
  }
}

}  // namespace tutti::test
