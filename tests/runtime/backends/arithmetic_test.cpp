// Tests the arithmetic that seeded data does not reach: rounding, accumulation in f32, booleans
// other than 0 and 1, and the pairs of a type and a reduction that are rejected.
#include <tutti/tests/support/backend_config.h>
#include <tutti/tests/support/reference_float.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

#include <complex>

namespace tutti::test {
namespace {

/// The bits of each element of a buffer whose type has 1 or 2 bytes.
using ElementBits = std::vector<unsigned>;

struct ExactCase {
  Workload workload;
  std::vector<ElementBits> inputs{};  ///< Indexed by rank.
  ElementBits expected{};
};

std::vector<std::byte> pack_elements(const ElementBits& elements, DataType type) {
  std::vector<std::byte> bytes;
  for (const unsigned bits : elements)
    for (int i = 0; i < size_of(type); ++i) bytes.push_back(static_cast<std::byte>(bits >> 8 * i));
  return bytes;
}

/// Returns a schedule that reduces every rank's input into rank 0, in rank order.
VerifiedSchedule reduce_in_rank_order(int ranks) {
  const std::string count = std::to_string(ranks);
  std::string text = "reduce ngpus=" + count + " nchunksperloop=1 root=0\ngpu\n";
  for (int peer = 1; peer < ranks; ++peer) {
    text += "tb recv=" + std::to_string(peer) + "\n";
    text += peer == 1 ? "rrc i0 o0" : "rrc o0 o0 depid=" + std::to_string(peer - 2) + " deps=0";
    text += peer + 1 < ranks ? " hasdep=1\n" : "\n";
  }
  for (int peer = 1; peer < ranks; ++peer) text += "gpu\ntb send=0\ns i0\n";
  return VerifiedSchedule(sketch(text));
}

void check_exact_cases(int ranks, bool accumulates_in_f32, const std::vector<ExactCase>& cases) {
  const VerifiedSchedule schedule = reduce_in_rank_order(ranks);
  for (BackendConfig config : configs_for(ranks)) {
    INFO(config.name, " on ", ranks, " ranks");
    config.options.accumulate_in_f32 = accumulates_in_f32;
    const VerifiedSchedule adapted = config.adapt(schedule);
    CHECK_NOTHROW(config.run(ranks, [&](Communicator& communicator) {
      const Plan plan = communicator.load(adapted);
      for (const auto& [workload, inputs, expected] : cases) {
        const RankBuffers buffers(communicator, plan.collective(), workload);
        buffers.write_input(0, pack_elements(inputs[communicator.rank()], workload.type));
        buffers.run(plan);
        communicator.synchronize();
        if (communicator.rank() != 0) continue;
        std::vector<std::byte> found(workload.part_bytes());
        buffers.read_output(0, found);
        require(found == pack_elements(expected, workload.type),
                std::string(name(workload.op)) + " of " + std::string(name(workload.type)) +
                    " is wrong");
      }
    }));
  }
}

/// Returns the reduction of `inputs` from left to right, computed in f32.
ElementBits reduce_floats(const ReferenceFloat& format, const std::vector<ElementBits>& inputs,
                          Op op, bool rounds_each_step) {
  ElementBits results;
  for (std::size_t i = 0; i < inputs[0].size(); ++i) {
    auto total = static_cast<float>(format.decode(inputs[0][i]));
    for (const ElementBits& input : std::span(inputs).subspan(1)) {
      const auto value = static_cast<float>(format.decode(input[i]));
      total = op == Op::prod ? total * value : total + value;
      if (rounds_each_step) total = static_cast<float>(format.decode(format.encode(total)));
    }
    results.push_back(
        format.encode(op == Op::avg ? total / static_cast<float>(inputs.size()) : total));
  }
  return results;
}

/// Returns a case for each short float and each reduction that rounds.
std::vector<ExactCase> rounding_cases(int ranks, bool accumulates_in_f32) {
  constexpr int count = 147;
  Random random(ranks);
  std::vector<ExactCase> cases;
  for (const DataType type : {DataType::f16, DataType::bf16, DataType::f8e4m3, DataType::f8e5m2}) {
    const ReferenceFloat format(type);
    std::vector<ElementBits> inputs(ranks, ElementBits(count));
    for (ElementBits& input : inputs)
      for (unsigned& bits : input)
        bits = format.encode(random.between(1 << 14, 1 << 17) *
                             (random.one_in(4) ? -0x1p-16 : 0x1p-16));
    for (const Op op : {Op::sum, Op::prod, Op::avg}) {
      cases.push_back(
          {{type, op, count}, inputs, reduce_floats(format, inputs, op, !accumulates_in_f32)});
      REQUIRE(cases.back().expected != reduce_floats(format, inputs, op, accumulates_in_f32));
    }
  }
  return cases;
}

// On a GPU, avg over 4 or 8 ranks uses the vector loops, and over 3 ranks the generic loop.
TEST_CASE("with accumulate_in_f32, an operation on short floats rounds once") {
  for (const int ranks : {3, 4, 8}) check_exact_cases(ranks, true, rounding_cases(ranks, true));
}

TEST_CASE("without accumulate_in_f32, short floats are rounded after each source") {
  check_exact_cases(5, false, rounding_cases(5, false));
}

TEST_CASE("any byte but 0 is true, and a reduction of booleans gives 0 or 1") {
  constexpr int count = 147;
  Random random(1);
  std::vector<ElementBits> inputs(3, ElementBits(count));
  std::vector<int> true_inputs(count);
  for (ElementBits& input : inputs)
    for (int i = 0; i < count; ++i) {
      input[i] = random.one_in(2) ? 0 : 1U << random.below(8);
      true_inputs[i] += input[i] == 0 ? 0 : 1;
    }
  // Each list is the result for 0, 1, 2 and 3 true inputs.
  const ElementBits any{0, 1, 1, 1};
  const ElementBits all{0, 0, 0, 1};
  std::vector<ExactCase> cases;
  for (const auto& [op, results] :
       std::vector<std::pair<Op, ElementBits>>{{Op::sum, any},
                                               {Op::max, any},
                                               {Op::bor, any},
                                               {Op::prod, all},
                                               {Op::min, all},
                                               {Op::band, all},
                                               {Op::bxor, {0, 1, 0, 1}}}) {
    cases.push_back({{DataType::boolean, op, count}, inputs});
    for (const int number : true_inputs) cases.back().expected.push_back(results[number]);
  }
  check_exact_cases(3, false, cases);
}

TEST_CASE("a complex buffer needs only the alignment of its components") {
  using Complex = std::complex<double>;
  constexpr int count = 100;
  for (const BackendConfig& config : configs_for(2)) {
    INFO(config.name);
    CHECK_NOTHROW(config.run(2, [](Communicator& communicator) {
      std::vector<Complex> numbers;
      numbers.reserve(count);
      for (int i = 0; i < count; ++i) numbers.emplace_back(i, communicator.rank() - i);
      const Memory memory = communicator.allocate((count + 1) * sizeof(Complex));
      memory.write(sizeof(double), std::as_bytes(std::span(numbers)));
      const Output data{memory.address() + sizeof(double), count, data_type_of<Complex>()};
      communicator.allreduce(data, data, Op::avg);
      communicator.synchronize();
      memory.read(sizeof(double), std::as_writable_bytes(std::span(numbers)));
      for (int i = 0; i < count; ++i) require(numbers[i] == Complex(i, 0.5 - i), "a mean is wrong");
    }));
  }
}

TEST_CASE("a call that reduces rejects a reduction that its type does not have") {
  const auto error_for = [](DataType type, Op op) {
    return error_of<UsageError>([&] {
      Communicator::threads(1, [&](Communicator& communicator) {
        std::array<double, 2> storage{};
        const Output data{storage.data(), 1, type};
        communicator.allreduce(data, data, op);
      });
    });
  };
  CHECK(error_for(DataType::c64, Op::max) ==
        "error: rank 0: cannot reduce c64 with max\nhelp: the reductions of c64 are sum, avg");
  CHECK(error_for(DataType::c128, Op::prod) == Containing("cannot reduce c128 with prod"));
  CHECK(error_for(DataType::f32, Op::band) == Containing("cannot reduce f32 with band"));
  CHECK(error_for(DataType::f8e5m2, Op::bxor) == Containing("cannot reduce f8e5m2 with bxor"));
  CHECK(error_for(DataType::boolean, Op::avg) == Containing("cannot reduce bool with avg"));
  CHECK(error_for(DataType{99}, Op::sum) == Containing("cannot reduce DataType(99) with sum"));
  CHECK(error_for(DataType::i32, Op{8}) == Containing("cannot reduce i32 with Op(8)"));

  // The identity that fills an output needs a valid pair too.
  const std::vector<Workload> invalid{{DataType::f32, Op::bor, 5}};
  Collective empty("empty", {.ranks = 2}, {.input = 1, .output = 2});
  empty.expect(0, 0, {{.rank = 1}});
  empty.expect(0, 1, {});
  for (const VerifiedSchedule& schedule :
       {compiled(direct_program(empty)),
        compile_reshard({layout_of("4|2|P(bor)"), layout_of("4|2|R")})})
    CHECK(error_of<UsageError>([&] { run_seeded(schedule, invalid); }) ==
          Containing("cannot reduce f32 with bor"));
}

TEST_CASE("a call that reduces nothing accepts any type with any reduction") {
  const std::vector<Workload> workloads{
      {DataType::f32, Op::band, 9}, {DataType::c128, Op::min, 9}, {DataType::boolean, Op::avg, 9}};
  for (const char* program : {"allgather_ring", "alltonext"})
    check_on_all_backends(built_in(program, "full:3"), workloads);
}

}  // namespace
}  // namespace tutti::test
