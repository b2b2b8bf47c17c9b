// Runs reshards on every backend, and compares them with an element-by-element reference.
#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/index.h>
#include <tutti/tests/support/backend_config.h>
#include <tutti/tests/support/reference_tensor.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tools/workload/seeded_data.h>

#include <algorithm>
#include <numeric>

namespace tutti::test {
namespace {

/// Returns the input value of global element `number` on the rank at position `copy` in its
/// partial_group(). Every value is a multiple of 840, the least common multiple of 1 to 8, so that
/// an average over up to 8 ranks is exact.
std::int64_t reshard_input_value(std::int64_t number, int copy) {
  return 840 * (1 + (number * 7 + copy * 31) % 1009);
}

std::int64_t reduce_all(const Numbers& values, Op op) {
  // The sum and the product are computed for every `op`, in unsigned arithmetic so that they wrap.
  // Even the sum can overflow, because a Partial output may hold the identity of min or max.
  std::uint64_t total = 0;
  std::uint64_t product = 1;
  std::int64_t in_all = -1;
  std::int64_t in_any = 0;
  std::int64_t parity = 0;
  for (const std::int64_t value : values) {
    total += value;
    product *= value;
    in_all &= value;
    in_any |= value;
    parity ^= value;
  }
  const auto sum = static_cast<std::int64_t>(total);
  return std::array{sum,
                    static_cast<std::int64_t>(product),
                    std::ranges::min(values),
                    std::ranges::max(values),
                    sum / std::ssize(values),
                    in_all,
                    in_any,
                    parity}[static_cast<int>(op)];
}

/// Runs the reshard, and returns each rank's output.
std::vector<Numbers> run_reshard(const BackendConfig& config, const VerifiedSchedule& schedule,
                                 const Reshard& reshard) {
  std::vector<Numbers> outputs(schedule.schedule().ranks);
  const VerifiedSchedule adapted = config.adapt(schedule);
  config.run(length(outputs), [&](Communicator& communicator) {
    const int rank = communicator.rank();
    Numbers input = reference_local_indices(reshard.from(), rank);
    if (!input.empty()) {
      const std::vector<int> copies = partial_group(reshard.from(), rank);
      const auto copy = static_cast<int>(std::ranges::find(copies, rank) - copies.begin());
      for (std::int64_t& number : input) number = reshard_input_value(number, copy);
    }
    const Plan plan = communicator.load(adapted);
    const RankBuffers buffers(communicator, plan.collective(),
                              {DataType::i64, reshard.op().value_or(Op::sum)});
    outputs[rank].assign(buffers.output().count(), -1);
    buffers.write_input(0, std::as_bytes(std::span(input)));
    buffers.write_output(0, std::as_bytes(std::span(outputs[rank])));
    buffers.run(plan);
    communicator.synchronize();
    buffers.read_output(0, std::as_writable_bytes(std::span(outputs[rank])));
  });
  return outputs;
}

void check_reshard_outputs(const RandomReshard& sample, const std::vector<Numbers>& outputs) {
  const Layout& from = sample.reshard.from();
  const Layout& to = sample.reshard.to();
  const Op op = sample.reshard.op().value_or(Op::sum);
  const int copies = length(partial_group(from, from.mesh().ranks()[0]));
  for (const int rank : to.mesh().ranks()) {
    Numbers expected;
    Numbers found;
    for (const std::int64_t index : reference_local_indices(to, rank)) {
      Numbers values;
      for (int copy = 0; copy < copies; ++copy)
        values.push_back(reshard_input_value(sample.source_indices[index], copy));
      expected.push_back(reduce_all(values, op));
      values.clear();
      for (const int other : partial_group(to, rank))
        values.push_back(outputs[other].at(found.size()));
      found.push_back(reduce_all(values, op));
    }
    REQUIRE(found == expected);
  }
}

TEST_CASE("random reshards match slicing the global tensor") {
  const std::array<std::string, 5> topologies{"full:8", "full:8", "ring:8", "ndv2", "line:8"};
  const std::vector<BackendConfig> host_configs{
      {}, local_transport_config(), cpu_configs()[2], cpu_configs().back()};
  const std::vector<BackendConfig> gpus = find_configs(8, is_threads_on_gpus);
  for (int trial = 0; trial < trials(400); ++trial) {
    Random random(trial);
    const RandomReshard sample = random_reshard(random, 8);
    INFO(trial, ": ", to_string(sample.reshard));
    const CompileOptions options{.instances = random.one_in(4) ? 3 : 1};
    const VerifiedSchedule schedule(parse_xml(
        to_xml(compile_reshard(sample.reshard, topologies[trial % 5], options).schedule()),
        "x.xml"));
    const std::vector<BackendConfig>& candidates =
        trial % 11 == 0 && !gpus.empty() ? gpus : host_configs;
    const BackendConfig& config = candidates[trial / 5 % candidates.size()];
    INFO(config.name);
    check_reshard_outputs(sample, run_reshard(config, schedule, sample.reshard));
  }
}

TEST_CASE("a reshard averages over some mesh dimensions and sums over others") {
  const Reshard reshard(layout_of("1|2x3|P(sum),P(avg)"), layout_of("1|6|R"));
  CHECK(compile_reshard(reshard).schedule().kind == CollectiveKind::custom);
  Communicator::threads(6, [&](Communicator& comm) {
    const std::array input{static_cast<float>(comm.rank())};
    std::array<float, 1> output{};
    comm.reshard(reshard.from(), reshard.to(), input, output);
    CHECK(output[0] == 1 + 4);
  });
  CHECK(error_of<UsageError>([&] { Reshard(reshard.from(), layout_of("1|6|P(avg)")); }) ==
        Containing("mixes operations, which a Partial target does not allow"));
}

TEST_CASE("reshards that take many iterations are correct on every backend and element size") {
  for (const auto& [from, slice, to] : std::vector<std::array<const char*, 3>>{
           {"67x96|3|S(0)", "...", "67x96|3|S(1)"},
           {"50x131|2|S(1)", "::-1,1::2", "65x50|[2,1]|S(1)"},
           {"6x40x22|2x2|P(avg),S(1)", "...", "6x40x22|2x2|S(2),R"},
           {"31x9|2x2|P(sum),P(avg)", "...", "31x9|3|S(1)"},
           {"97x35|2|S(1)", "...", "97x35|2|P(max)"}}) {
    const Reshard reshard(layout_of(from), Slice(layout_of(from).shape(), slice), layout_of(to));
    INFO(to_string(reshard));
    std::vector<Workload> workloads;
    const Op op = reshard.op().value_or(Op::sum);
    for (const DataType type :
         {DataType::u8, DataType::bf16, DataType::f32, DataType::f64, DataType::c128})
      if (can_reduce(type, op)) workloads.push_back({type, op});
    check_on_all_backends(compile_reshard(reshard, "line:4"), workloads);
  }
}

TEST_CASE("an idle rank need not know the type of a reshard, even the widest") {
  const Reshard reshard(layout_of("40x50|2|P"), layout_of("40x50|2|S(1)"));
  for (const BackendConfig& config : configs_for(3)) {
    INFO(config.name);
    CHECK_NOTHROW(config.run(3, [&](Communicator& communicator) {
      const Plan plan = communicator.load(reshard);
      // The allreduce checks that the idle rank has run as many iterations as its peers.
      const Collective sum = allreduce({.ranks = 3});
      const Workload floats{.part_count = 5000};
      const RankBuffers sum_buffers(communicator, sum, floats);
      const SeededData sum_data(sum, communicator.rank(), floats);
      const Workload workload{DataType::c128};
      const RankBuffers buffers(communicator, plan.collective(), workload);
      const SeededData data(plan.collective(), communicator.rank(), workload);
      data.prepare(buffers);
      sum_data.prepare(sum_buffers);
      if (communicator.rank() == 2)
        communicator.run(plan, {}, {});
      else
        buffers.run(plan);
      sum_buffers.call(sum);
      communicator.synchronize();
      require(data.check(buffers).count + sum_data.check(sum_buffers).count == 0,
              "an element is wrong");
    }));
  }
}

TEST_CASE("a reshard is planned once, and runs on the caller's buffers") {
  const Layout rows = layout_of("2x3|3|S(0)");
  std::array<std::vector<int>, 4> outputs;
  std::array<bool, 4> was_cached{};
  Communicator::threads(4, [&](Communicator& communicator) {
    const int rank = communicator.rank();
    const Layout columns = layout_of("2x3|3|S(1)");
    const Plan plan = communicator.load(Reshard(rows, columns));
    // Rank 2's shard of the two rows is empty, and rank 3 is outside the mesh.
    std::vector<int> input(rows.local_elements(rank));
    outputs[rank].resize(columns.local_elements(rank));
    for (int round = 0; round < 3; ++round) {
      std::iota(input.begin(), input.end(), 10 * round + 3 * rank);
      communicator.reshard(rows, columns, input.empty() ? Input{} : input,
                           outputs[rank].empty() ? Output{} : outputs[rank]);
    }
    was_cached[rank] = &communicator.load(Reshard(rows, layout_of("2x3|3|S(-1)"))).collective() ==
                       &plan.collective();
  });
  CHECK(outputs == std::array<std::vector<int>, 4>{{{20, 23}, {21, 24}, {22, 25}, {}}});
  CHECK(was_cached == std::array{true, true, true, true});
}

TEST_CASE("an empty tensor and an idle rank need no buffers") {
  for (const BackendConfig& config : configs_for(4)) {
    CHECK_NOTHROW(config.run(4, [](Communicator& communicator) {
      for (const char* from : {"0x4|4|P", "0x4|4|S(0)"})
        communicator.reshard(layout_of(from), layout_of("0x4|4|S(1)"), {}, {});
      const Memory memory = communicator.allocate(16);
      memory.write(0, std::array<std::byte, 16>{});
      const int rank = communicator.rank();
      communicator.reshard(layout_of("4|[1]|R"), layout_of("4|[2]|R"),
                           rank == 1 ? Input{memory.address(), 4, DataType::i8} : Input{},
                           rank == 2 ? Output{memory.address(), 4, DataType::i8} : Output{});
      communicator.synchronize();
    }));
  }
}

TEST_CASE("a reshard rejects buffers, reductions and meshes that do not match") {
  const auto usage_error = [](int inputs, const RunOptions& options, const char* mesh = "2") {
    return error_of<UsageError>([&] {
      Communicator::threads(2, [&](Communicator& communicator) {
        const Plan plan = communicator.load(
            Reshard(layout_of("2x3|2|P(max)"), Layout::parse("2x3", mesh, "S(0)")));
        const std::vector<float> input(communicator.rank() == 1 ? inputs : 6);
        std::vector<float> output(3);
        communicator.run(plan, input, output, options);
      });
    });
  };
  CHECK(usage_error(6, {}) == "nothing was thrown");
  CHECK(usage_error(5, {}) ==
        "error: rank 1: the input has shape 2x3, so it needs 6 elements, not 5");
  CHECK(usage_error(6, {.op = Op::sum}) == Containing("the reshard's operation is max, not sum"));
  CHECK(usage_error(6, {}, "[0,2]") ==
        "error: a mesh names rank 2, but the communicator has 2 ranks");
}

}  // namespace
}  // namespace tutti::test
