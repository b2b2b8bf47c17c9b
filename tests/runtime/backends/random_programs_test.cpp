#include <tutti/compiler/schedule/targets.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/index.h>
#include <tutti/runtime/common/element.h>
#include <tutti/tests/support/evaluate_schedule.h>
#include <tutti/tests/support/random_program.h>
#include <tutti/tests/support/runs.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

#include <algorithm>
#include <set>

namespace tutti::test {
namespace {

/// A workload with a buffer for each rank.
struct Case {
  Workload workload;
  std::vector<Bytes> inputs{};
  std::vector<Bytes> wanted{};
};

/// The floats are near 1 and use all their bits, so any change in the order of a reduction shows.
Case random_inputs(Random& random, const Collective& collective, const Workload& workload) {
  Case result{workload, std::vector<Bytes>(collective.ranks())};
  with_element(workload.type, [&]<class T>(T) {
    for (int rank = 0; rank < collective.ranks(); ++rank) {
      std::vector<T> values(
          collective.has_input(rank) ? collective.parts(rank).input * workload.part_count : 0);
      for (T& value : values) {
        const double real = 0.75 + static_cast<double>(random.bits() >> 11) * 0x1p-54;
        if constexpr (ShortFloat<T>)
          value = T::narrow(static_cast<float>(real));
        else
          value = std::is_integral_v<T> ? static_cast<T>(random.bits()) : static_cast<T>(real);
      }
      std::ranges::copy(std::as_bytes(std::span(values)), std::back_inserter(result.inputs[rank]));
    }
  });
  return result;
}

/// From the program's own moves, which shows that the compiler is right too.
std::vector<Bytes> evaluate_program(const RandomProgram& program, const Case& sums) {
  RandomProgram::Data inputs;
  for (const Bytes& bytes : sums.inputs) {
    inputs.emplace_back(bytes.size() / sizeof(std::uint32_t));
    std::ranges::copy(bytes, std::as_writable_bytes(std::span(inputs.back())).begin());
  }
  std::vector<Bytes> outputs;
  for (const auto& numbers : program.evaluate(inputs, static_cast<int>(sums.workload.part_count))) {
    const std::span bytes = std::as_bytes(std::span(numbers));
    outputs.emplace_back(bytes.begin(), bytes.end());
  }
  return outputs;
}

void check_cases(const Machine& machine, const VerifiedSchedule& schedule,
                 const std::vector<Case>& cases) {
  const VerifiedSchedule adapted = machine.adapt(schedule);
  machine.run(schedule.schedule().ranks, [&](Communicator& communicator) {
    const int rank = communicator.rank();
    const Plan plan = communicator.load(adapted);
    for (const auto& [workload, inputs, wanted] : cases) {
      const RankBuffers buffers(communicator, plan.collective(), workload);
      buffers.write_input(0, inputs[rank]);
      buffers.run(plan);
      communicator.synchronize();
      Bytes found(workload.part_bytes());
      for (int part = 0; part < buffers.output().parts; ++part) {
        buffers.read_output(part * found.size(), found);
        require(!plan.collective().part_sources(rank, part) ||
                    std::ranges::equal(
                        found, std::span(wanted[rank]).subspan(part * found.size(), found.size())),
                std::string(name(workload.op)) + " of " + std::string(name(workload.type)) +
                    " differs on rank " + std::to_string(rank));
      }
    }
  });
}

/// Through the whole path: the compiler, the XML, the verifier, the lowering and an executor.
void check_program(int seed, const Machine& machine, int max_elements, std::set<StepType>& seen,
                   Target target = Target::tutti) {
  CAPTURE(seed);
  CAPTURE(machine.name);
  RandomProgram program(seed);
  program.options.target = target;
  const Collective& collective = program.collective;
  const VerifiedSchedule schedule(
      parse_xml(to_xml(compiled(program.record(), program.options).schedule()), "random.xml"));
  for (const Gpu& gpu : schedule.schedule().gpus)
    for (const ThreadBlock& block : gpu.blocks)
      for (const Step& step : block.steps) seen.insert(step.type);

  Random random(seed);
  const int part_count = random.between(1, random.one_in(4) ? max_elements : 60);
  Case sums = random_inputs(random, collective, {DataType::u32, Op::sum, part_count});
  sums.wanted = evaluate_program(program, sums);

  // Mostly floats, and mostly the operations that round.
  const auto type =
      static_cast<DataType>(random.below(random.one_in(4) ? length(data_type_names) : 4));
  const Op op = random.one_in(2) ? Op::sum : static_cast<Op>(random.below(length(op_names)));
  Case any = random_inputs(random, collective, {type, op, part_count});
  any.wanted = evaluate_schedule(schedule, collective.in_place(), any.workload, any.inputs);
  REQUIRE_NOTHROW(check_cases(machine, schedule, {sums, any}));
}

TEST_CASE("random programs give on the cpu the bits that a direct evaluation gives") {
  std::vector<Machine> hosts = cpu_machines();
  hosts.push_back(in_rounds());
  std::set<StepType> seen;
  for (int seed = 0; seed < trials(400); ++seed) {
    const Machine& machine = hosts[seed % hosts.size()];
    check_program(seed, machine, machine.options.slice_bytes.value_or(4096) < 4096 ? 500 : 9000,
                  seen);
  }
  CHECK(seen.size() == step_type_names.size());
}

TEST_CASE("random programs compute the same when they are fitted to a runtime") {
  std::set<StepType> seen;
  for (int seed = 0; seed < trials(400); ++seed) {
    const Target target = runtimes[seed % runtimes.size()];
    if (!rules_of(target).spelling(RandomProgram(seed).collective.kind()).empty())
      check_program(seed, {}, 500, seen, target);
  }
  CHECK(seen.size() == step_type_names.size());
}

TEST_CASE("random programs give on GPUs the bits that a direct evaluation gives") {
  const std::vector<Machine> gpus = threads_on_gpus(8);
  if (gpus.empty()) {
    MESSAGE("SKIPPED: there are no GPUs for 8 threads");
    return;
  }
  std::set<StepType> seen;
  for (int seed = 0; seed < trials(400) / 4; ++seed)
    check_program(seed, gpus[seed % gpus.size()], 1500, seen);
  CHECK(seen.size() == step_type_names.size());
}

}  // namespace
}  // namespace tutti::test
