#include <tutti/compiler/schedule/targets.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/index.h>
#include <tutti/tests/support/random_program.h>
#include <tutti/tests/support/runs.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

#include <algorithm>
#include <set>

namespace tutti::test {
namespace {

using Data = RandomProgram::Data;

Data run(const Machine& machine, const VerifiedSchedule& schedule, const Data& inputs,
         int part_count) {
  Data outputs(inputs.size());
  const VerifiedSchedule adapted = machine.adapt(schedule);
  machine.run(length(inputs), [&](Communicator& communicator) {
    const int rank = communicator.rank();
    const Plan plan = communicator.load(adapted);
    const RankBuffers buffers(communicator, plan.collective(),
                              {DataType::u32, Op::sum, part_count});
    buffers.write_input(0, std::as_bytes(std::span(inputs[rank])));
    buffers.run(plan);
    communicator.synchronize();
    outputs[rank].resize(std::size_t{1} * buffers.output().parts * part_count);
    buffers.read_output(0, std::as_writable_bytes(std::span(outputs[rank])));
  });
  return outputs;
}

/// Through the whole path: the compiler, the XML, the verifier and the interpreter.
void check_program(int seed, const Machine& machine, int most_elements, std::set<StepType>& seen,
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
  const int part_count = random.between(1, random.one_in(4) ? most_elements : 60);
  Data inputs(collective.ranks());
  for (int rank = 0; rank < collective.ranks(); ++rank)
    for (int i = 0; collective.gives_input(rank) && i < collective.parts(rank).input * part_count;
         ++i)
      inputs[rank].push_back(static_cast<std::uint32_t>(random.bits()));

  const Data wanted = program.evaluate(inputs, part_count);
  const Data found = run(machine, schedule, inputs, part_count);
  for (int rank = 0; rank < collective.ranks(); ++rank)
    for (int part = 0; part < collective.parts(rank).output; ++part) {
      const auto elements = [&](const Data& data) {
        return std::span(data[rank]).subspan(std::size_t{1} * part * part_count, part_count);
      };
      if (collective.part_sources(rank, part))
        REQUIRE(std::ranges::equal(elements(found), elements(wanted)));
    }
}

TEST_CASE("random programs compute on the cpu what a direct evaluation gives") {
  std::set<StepType> seen;
  for (int seed = 0; seed < trials(400); ++seed)
    check_program(seed, cpu_machines()[seed % 3], seed % 3 == 2 ? 500 : 9000, seen);
  CHECK(seen.size() == step_type_names.size());
}

TEST_CASE("random programs compute the same when they are fitted to a runtime") {
  std::set<StepType> seen;
  for (int seed = 0; seed < trials(400); ++seed) {
    const Target target = runtimes[seed % runtimes.size()];
    if (!rules_of(target).spelling(RandomProgram(seed).collective.pattern()).empty())
      check_program(seed, {}, 500, seen, target);
  }
  CHECK(seen.size() == step_type_names.size());
}

TEST_CASE("random programs compute on GPUs what a direct evaluation gives") {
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
