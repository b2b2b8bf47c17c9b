#include <tutti/runtime/data/seeded_data.h>
#include <tutti/runtime/team/shared_team.h>
#include <tutti/tests/support/emulated_device.h>
#include <tutti/tests/support/local_transport.h>
#include <tutti/tests/support/runs.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti::test {

void Machine::threads(int ranks, const std::function<void(Communicator&)>& body) const {
  const CommunicatorOptions options{.backend = backend, .slice_bytes = slice_bytes};
  if (emulated)
    run_threads(ranks, std::make_shared<EmulatedDevice>(), options, body);
  else if (backend == Backend::mpi)
    run_on_messages(ranks, options, body);
  else
    Communicator::threads(ranks, body, options);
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
  std::vector<std::string> faults(schedule.schedule().ranks);
  machine.threads(length(faults), [&](Communicator& communicator) {
    const Plan plan = communicator.load(schedule, options);
    std::string& fault = faults[communicator.rank()];
    for (std::uint64_t seed = 0; const Workload& workload : workloads) {
      const RankBuffers buffers(communicator, plan.collective(), workload);
      const SeededData data(plan.collective(), communicator.rank(), workload, ++seed);
      data.prepare(buffers);
      buffers.run(plan);
      if (const WrongElements wrong = data.check(buffers); wrong.count > 0 && fault.empty())
        fault = fmt::format("on {}, {} of {} x {}: {}", machine.name, name(workload.op),
                            workload.part_count, name(workload.type), wrong.first);
    }
  });
  return std::ranges::max(faults);
}

}  // namespace tutti::test
