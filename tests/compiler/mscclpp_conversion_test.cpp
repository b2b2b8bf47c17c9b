// Tests emitting MSCCL++ plans, and converting between them and schedules. The compiler verifies
// each plan. These tests also evaluate both sides on floats, whose sums depend on the order.
#include <tutti/compiler/mscclpp/json.h>
#include <tutti/compiler/schedule_file.h>
#include <tutti/compiler/verify/mscclpp_file.h>
#include <tutti/programs/registry.h>
#include <tutti/tests/support/evaluate_schedule.h>
#include <tutti/tests/support/mscclpp_sketch.h>
#include <tutti/tests/support/random_program.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>
#include <tutti/topologies/catalog.h>

#include <algorithm>
#include <set>

namespace tutti::test {
namespace {

mscclpp::Plan plan_of(const VerifiedSchedule& schedule) {
  return std::get<mscclpp::Plan>(to_schedule_file(schedule));
}

/// Checks that `copy` gives the same bits in every output that `original` specifies.
void check_same_bits(const VerifiedSchedule& original, const VerifiedSchedule& copy) {
  const bool in_place = original.schedule().in_place;
  const Collective expected = original.collective(in_place);
  const Collective found = copy.collective(in_place);
  constexpr int chunk_elements = 4;
  Random random(1);
  // A custom collective that is read from a plan has the largest rank's buffers on every rank.
  std::vector<Bytes> inputs;
  for (int rank = 0; rank < found.ranks(); ++rank) {
    std::vector<float> values(chunk_elements *
                              std::max(expected.input_chunks(rank), found.input_chunks(rank)));
    for (float& value : values) value = 1 + static_cast<float>(random.below(1 << 23)) * 0x1p-23F;
    const std::span bytes = std::as_bytes(std::span(values));
    inputs.emplace_back(bytes.begin(), bytes.end());
  }
  const auto run = [&](const VerifiedSchedule& schedule, const Collective& collective) {
    std::vector<Bytes> own = inputs;
    for (int rank = 0; rank < collective.ranks(); ++rank)
      own[rank].resize(collective.has_input(rank)
                           ? sizeof(float) * chunk_elements * collective.input_chunks(rank)
                           : 0);
    return evaluate_schedule(schedule, in_place,
                             {DataType::f32, Op::sum, chunk_elements * collective.config().chunks},
                             own);
  };
  const std::vector<Bytes> first = run(original, expected);
  const std::vector<Bytes> second = run(copy, found);
  int differences = 0;
  for (int rank = 0; rank < expected.ranks(); ++rank)
    for (int chunk = 0; chunk < expected.output_chunks(rank); ++chunk) {
      if (!expected.sources(rank, chunk)) continue;
      constexpr std::size_t size = sizeof(float) * chunk_elements;
      REQUIRE(second[rank].size() >= (chunk + 1) * size);
      if (!std::ranges::equal(std::span(first[rank]).subspan(chunk * size, size),
                              std::span(second[rank]).subspan(chunk * size, size)))
        ++differences;
    }
  CHECK(differences == 0);
}

/// Compiles the program for MSCCL++, loads the plan, and returns it.
mscclpp::Plan check_round_trip(const Program& program, const Topology& topology,
                               CompileOptions options) {
  options.target = Target::mscclpp;
  const VerifiedSchedule emitted = compile(program, topology, options);
  CHECK(emitted.verdict().loads_in() == std::vector{Target::mscclpp});
  CHECK(std::ranges::count(emitted.verdict().warnings, FindingKind::hazard, &Finding::kind) == 0);
  options.target = Target::tutti;
  check_same_bits(compile(program, topology, options), to_verified_schedule(plan_of(emitted)));
  return plan_of(emitted);
}

int data_operations(const mscclpp::Rank& rank) {
  int count = 0;
  for (const mscclpp::Block& block : rank.blocks)
    count += static_cast<int>(
        std::ranges::count_if(block.ops, mscclpp::moves_data, &mscclpp::Operation::type));
  return count;
}

TEST_CASE("on 8 ranks, every built-in program gives a plan with the same bits as its XML") {
  REQUIRE(all_programs().size() > 1);
  for (const Topology& topology : {full(8), find_topology("full:4", {.nodes = 2})})
    for (const ProgramEntry& entry : all_programs())
      for (const Protocol protocol : {Protocol::simple, Protocol::ll}) {
        INFO(entry.name, " on ", topology.name(), " under ", name(protocol));
        const mscclpp::Plan plan =
            check_round_trip(entry.record(topology, {}), topology, {.protocol = protocol});
        for (int rank = 0; rank < 8; ++rank)
          for (const mscclpp::RemoteBuffer& buffer : plan.ranks[rank].remote_buffers)
            CHECK((buffer.access_types[0] == mscclpp::ChannelType::port) ==
                  (topology.node_of(rank) != topology.node_of(buffer.rank)));
      }
}

TEST_CASE("random programs give plans with the same bits, and convert to XML with the same bits") {
  std::set<mscclpp::OpType> seen;
  int refused = 0;
  const int count = trials(200);
  for (int seed = 0; seed < count; ++seed) {
    CAPTURE(seed);
    RandomProgram random(seed);
    const Program program = random.record();
    const int ranks = random.collective.ranks();
    const Topology topology = ranks % 2 == 0 && seed % 3 == 0
                                  ? find_topology("full:" + std::to_string(ranks / 2), {.nodes = 2})
                                  : full(ranks);
    const VerifiedSchedule xml = compile(program, topology, random.options);
    check_same_bits(xml, convert(xml, std::nullopt, topology, {.target = Target::tutti}));
    random.options.protocol = seed % 5 < 3 ? Protocol::simple : Protocol::ll;
    try {
      for (const mscclpp::Rank& rank : check_round_trip(program, topology, random.options).ranks)
        for (const mscclpp::Block& block : rank.blocks)
          for (const mscclpp::Operation& op : block.ops) seen.insert(op.type);
    } catch (const ProgramError& error) {
      CHECK(error.what() == Containing("this does not fit mscclpp: "));
      CHECK((random.collective.kind() == CollectiveKind::custom ||
             error.what() == Containing("under LL")));
      ++refused;
    }
  }
  CHECK(refused < count / 3);
  CHECK(seen.size() >= 17);
}

TEST_CASE("a plan stays within the executor's limits on many ranks and with many instances") {
  for (const auto& [program, topology_name, instances] :
       {std::tuple{"allreduce_allpairs", "full:20", 1},
        {"allgather_direct", "full:35", 1},
        {"allreduce_ring", "full:24", 1},
        {"allreduce_ring", "full:8", 64},
        {"alltoall_direct", "full:4", 40}})
    for (const Protocol protocol : {Protocol::simple, Protocol::ll}) {
      INFO(program, " on ", topology_name, " under ", name(protocol));
      const Topology topology = find_topology(topology_name);
      check_round_trip(find_program(program).record(topology, {"in_place=false"}), topology,
                       {.instances = instances, .protocol = protocol});
    }
}

TEST_CASE("a plan has memory channels only between ranks that are linked") {
  const Topology topology = find_topology("ndv2");
  for (const char* program : {"allreduce_ring", "allreduce_ndv2", "allgather_ring"}) {
    const mscclpp::Plan plan = plan_of(built_in(program, "ndv2", {}, {.target = Target::mscclpp}));
    for (int rank = 0; rank < 8; ++rank)
      for (const int peer : plan.ranks[rank].peers[mscclpp::ChannelType::memory])
        CHECK_MESSAGE(topology.linked(rank, peer), program);
  }
}

TEST_CASE("the all-pairs allreduce has one data operation on a rank for each instance") {
  for (const int instances : {1, 8})
    for (const mscclpp::Rank& rank :
         plan_of(built_in("allreduce_allpairs", "full:8", {},
                          {.instances = instances, .target = Target::mscclpp}))
             .ranks) {
      CHECK(data_operations(rank) == instances);
      CHECK(length(rank.blocks) == instances);
    }
}

TEST_CASE("a plan's name and range of sizes suit the executor") {
  const auto plan_for = [](const char* program, CompileOptions options) {
    options.target = Target::mscclpp;
    return plan_of(built_in(program, "full:4", {}, options));
  };
  CHECK(plan_for("allreduce_ring", {}).name == plan_for("allreduce_ring", {}).name);
  CHECK(plan_for("allreduce_ring", {}).name != plan_for("allreduce_ring", {.instances = 2}).name);
  // MSCCL++ measures the input, except in an allgather.
  CHECK(plan_for("allgather_ring", {.max_bytes = 4096}).max_message_size == 4096);
  const mscclpp::Plan gather = plan_for("gather_direct", {.min_bytes = 1024, .max_bytes = 4096});
  CHECK(gather.min_message_size == 256);
  CHECK(gather.max_message_size == 1024);
  CHECK(to_verified_schedule(gather).schedule().max_bytes == 4096);

  // The executor sizes scratch as if the input were a whole message, and takes four times that.
  for (const char* program : {"allreduce_allpairs", "allgather_ring"}) {
    const mscclpp::Plan packets = plan_for(program, {.protocol = Protocol::ll, .max_bytes = 0});
    const auto [inputs, outputs, scratch] = packets.ranks[0].chunks;
    const std::int64_t scratch_bytes = packets.max_message_size / inputs * scratch * 4;
    CHECK(scratch_bytes <= mscclpp::max_buffer_bytes);
    CHECK(scratch_bytes > mscclpp::max_buffer_bytes / 2);
    CHECK(scratch % 8 == 0);
  }
}

TEST_CASE("a plan keeps its root, even if another rank's output ends with the sum too") {
  Program program(reduce({.ranks = 2, .root = 1}));
  program.input().chunk(0, 0).send({.to = 0, .buffer = program.scratch("sum")});
  program.input()
      .chunk(1, 0)
      .reduce({.into = 0, .buffer = program.scratch("sum")})
      .send({.to = 1, .buffer = program.output()});
  const mscclpp::Plan plan = check_round_trip(program, full(2), {.protocol = Protocol::ll});
  CHECK(to_verified_schedule(plan).collective(false).config().root == 1);
}

TEST_CASE("what MSCCL++ cannot express is refused with the reason") {
  const auto reason = [](const Program& program, CompileOptions options = {}) {
    options.target = Target::mscclpp;
    return error_of<ProgramError>([&] { compiled(program, options); });
  };
  const Program sums = direct_program(allreduce({.ranks = 2}));
  CHECK(reason(sums, {.protocol = Protocol::ll128}) == Containing("it has no LL128 protocol"));
  CHECK(reason(sums, {.min_bytes = std::int64_t{3} << 30, .max_bytes = 0}) ==
        Containing("below 2 GiB"));
  const auto copy_on_rank_0 = [](Collective custom) {
    custom.expect(0, 0, {{.rank = 0}});
    return direct_program(custom);
  };
  CHECK(reason(copy_on_rank_0(Collective("x", {.ranks = 2}, std::vector<Parts>{{1, 1}, {0, 1}}))) ==
        Containing("rank 1 has an empty input or output"));
  CHECK(reason(copy_on_rank_0(Collective("x", {.ranks = 2, .in_place = true}, Parts{1, 2}))) ==
        Containing("a custom collective puts it at the start"));
  Collective zeros("x", {.ranks = 1});
  zeros.expect(0, 0, {});
  CHECK(reason(Program(zeros)) == Containing("no operation writes zeros"));
  CHECK(error_of<ProgramError>([] {
          compile_reshard(Reshard(layout_of("4|2|S(0)"), layout_of("4|2|R")), "",
                          {.target = Target::mscclpp});
        }) == Containing("a reshard moves boxes"));

  Program long_chain(broadcast({.ranks = 2, .in_place = true}));
  Chunk chunk = long_chain.input().chunk(0, 0);
  for (int hop = 1; hop < 3000; ++hop)
    chunk = chunk.send({.to = hop % 2, .buffer = long_chain.scratch("s"), .index = append});
  chunk.send({.to = 1, .buffer = long_chain.output(), .index = 0});
  CHECK(reason(long_chain) == Containing("thread blocks, and the limit is 108"));
}

TEST_CASE("a plan's reductions keep the order in which the executor adds") {
  // repkt adds its packets first, and its plain source last.
  const VerifiedSchedule loaded =
      to_verified_schedule(sketch_plan(R"(reducescatter ranks=3 i=3 s=3 ll double
      rank all
      tb; ppkt i{1} i{2} -> s{0}@{1} s{0}@{2}; repkt i{0} s{1} s{2} -> o0)"));
  const Program program(reducescatter({.ranks = 3}));
  for (int part = 0; part < 3; ++part) {
    program.input()
        .chunk((part + 1) % 3, part)
        .send({.to = part, .buffer = program.output(), .index = 0});
    for (const int rank : {(part + 2) % 3, part})
      program.input()
          .chunk(rank, part)
          .reduce({.into = part, .buffer = program.output(), .index = 0});
  }
  check_same_bits(compiled(program), loaded);
}

}  // namespace
}  // namespace tutti::test
