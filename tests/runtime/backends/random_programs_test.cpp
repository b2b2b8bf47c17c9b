// Compiles and runs seeded random programs, and compares the results bit for bit with reference
// evaluations of the program and of its schedule.
#include <tutti/compiler/schedule/targets.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/index.h>
#include <tutti/runtime/common/element.h>
#include <tutti/tests/support/backend_config.h>
#include <tutti/tests/support/evaluate_schedule.h>
#include <tutti/tests/support/random_program.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

#include <algorithm>
#include <set>

namespace tutti::test {
namespace {

/// A workload with its input and expected output buffers, both indexed by rank.
struct RandomWorkload {
  Workload workload;
  std::vector<Bytes> inputs{};
  std::vector<Bytes> expected{};
};

/// Returns random inputs for `workload`. Floats are near 1 and use all their mantissa bits, so that
/// reducing them in a different order is likely to round differently.
RandomWorkload random_inputs(Random& random, const Collective& collective,
                             const Workload& workload) {
  RandomWorkload result{workload, std::vector<Bytes>(collective.ranks())};
  with_element(workload.type, [&]<class T>(T) {
    for (int rank = 0; rank < collective.ranks(); ++rank) {
      std::vector<T> values(collective.has_input(rank)
                                ? collective.parts(rank).input * workload.part_bytes() / sizeof(T)
                                : 0);
      for (T& value : values) {
        const double real = 0.75 + static_cast<double>(random.bits() >> 11) * 0x1p-54;
        if constexpr (ShortFloat<T>)
          value = T::narrow(static_cast<float>(real));
        else if constexpr (std::is_same_v<T, Boolean>)
          value = static_cast<T>(random.below(2));
        else
          value = std::is_integral_v<T> ? static_cast<T>(random.bits()) : static_cast<T>(real);
      }
      std::ranges::copy(std::as_bytes(std::span(values)), std::back_inserter(result.inputs[rank]));
    }
  });
  return result;
}

/// Returns the expected outputs for `sums`, a workload that sums u32 values. They come from the
/// program's operations and not from its schedule, so comparing with them also checks the compiler.
std::vector<Bytes> evaluate_program(const RandomProgram& program, const RandomWorkload& sums) {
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

void check_workloads(const BackendConfig& config, const VerifiedSchedule& schedule,
                     const std::vector<RandomWorkload>& cases) {
  const VerifiedSchedule adapted = config.adapt(schedule);
  config.run(schedule.schedule().ranks, [&](Communicator& communicator) {
    const int rank = communicator.rank();
    const Plan plan = communicator.load(adapted);
    for (const auto& [workload, inputs, expected] : cases) {
      const RankBuffers buffers(communicator, plan.collective(), workload);
      buffers.write_input(0, inputs[rank]);
      buffers.run(plan);
      communicator.synchronize();
      Bytes found(workload.part_bytes());
      for (int part = 0; part < buffers.output().parts; ++part) {
        buffers.read_output(part * found.size(), found);
        require(
            !plan.collective().part_sources(rank, part) ||
                std::ranges::equal(
                    found, std::span(expected[rank]).subspan(part * found.size(), found.size())),
            std::string(name(workload.op)) + " of " + std::string(name(workload.type)) +
                " differs on rank " + std::to_string(rank));
      }
    }
  });
}

/// Checks one program end to end: compiler, XML, verifier, lowering and executor. Adds the
/// schedule's step types to `seen`.
void check_random_program(int seed, const BackendConfig& config, int max_elements,
                          std::set<StepType>& seen, Target target = Target::tutti) {
  CAPTURE(seed);
  CAPTURE(config.name);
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
  RandomWorkload sums = random_inputs(random, collective, {DataType::u32, Op::sum, part_count});
  sums.expected = evaluate_program(program, sums);

  // Favor sums and the floating-point types (the first four), whose results depend on rounding.
  const auto type =
      static_cast<DataType>(random.below(random.one_in(4) ? length(data_type_names) : 4));
  Op op = random.one_in(2) ? Op::sum : static_cast<Op>(random.below(length(op_names)));
  while (!can_reduce(type, op)) op = static_cast<Op>(random.below(length(op_names)));
  RandomWorkload mixed = random_inputs(random, collective, {type, op, part_count});
  mixed.expected = evaluate_schedule(schedule, collective.in_place(), mixed.workload, mixed.inputs);
  REQUIRE_NOTHROW(check_workloads(config, schedule, {sums, mixed}));
}

TEST_CASE("random programs match the reference evaluation bit for bit on the CPU") {
  std::vector<BackendConfig> host_configs = cpu_configs();
  host_configs.push_back(local_transport_config());
  std::set<StepType> seen;
  for (int seed = 0; seed < trials(400); ++seed) {
    const BackendConfig& config = host_configs[seed % host_configs.size()];
    check_random_program(seed, config,
                         config.options.slice_bytes.value_or(4096) < 4096 ? 500 : 9000, seen);
  }
  CHECK(seen.size() == step_type_names.size());
}

TEST_CASE("random programs compute the same result for every target runtime") {
  std::set<StepType> seen;
  for (int seed = 0; seed < trials(400); ++seed) {
    const Target target = msccl_runtimes[seed % msccl_runtimes.size()];
    if (!rules_of(target).spelling(RandomProgram(seed).collective.kind()).empty())
      check_random_program(seed, {}, 500, seen, target);
  }
  CHECK(seen.size() == step_type_names.size());
}

TEST_CASE("random programs match the reference evaluation bit for bit on GPUs") {
  const std::vector<BackendConfig> gpus = configs_for(8, is_threads_on_gpus);
  if (gpus.empty()) return;
  std::set<StepType> seen;
  const int programs = (trials(400) + 3) / 4;  // A quarter, rounded up.
  for (int seed = 0; seed < programs; ++seed)
    check_random_program(seed, gpus[seed % gpus.size()], 1500, seen);
  CHECK(seen.size() == step_type_names.size());
}

}  // namespace
}  // namespace tutti::test
