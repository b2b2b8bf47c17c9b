// Tests that compiling for a target gives a schedule within that runtime's limits.
#include <tutti/compiler/schedule/targets.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/tests/support/backend_config.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

/// Checks that the schedule, written to XML and read back, loads in `target`, has no warning that
/// an LL send signals too early, and computes correct results. Returns the schedule as read back.
Schedule check_fits(const VerifiedSchedule& verified, Target target) {
  const VerifiedSchedule read(parse_xml(to_xml(verified.schedule()), "x.xml"), target);
  for (const Finding& warning : read.verdict().warnings)
    CHECK(warning.diagnostic.message.find("LL send") == std::string::npos);
  CHECK(run_seeded(read, {{DataType::i32, Op::sum, 2 * read.schedule().chunks_per_loop + 1}}) ==
        "");
  return read.schedule();
}

Schedule check_fits(const Program& program, Target target, Protocol protocol = Protocol::simple) {
  return check_fits(compiled(program, {.protocol = protocol, .target = target}), target);
}

TEST_CASE("every collective fits the runtimes that support it, and the others reject it by name") {
  int supported = 0;
  for (const Target target : msccl_runtimes)
    for (int kind = 0; kind < static_cast<int>(CollectiveKind::custom); ++kind)
      for (const bool in_place : {false, true}) {
        const Program program =
            direct_program({static_cast<CollectiveKind>(kind),
                            {.ranks = 4, .chunks = 3, .in_place = in_place, .root = 1}});
        if (rules_of(target).spelling(program.collective().kind()).empty()) continue;
        check_fits(program, target, Protocol::ll);
        ++supported;
      }
  CHECK(supported > 0);
  CHECK(error_of<ProgramError>(
            [] { check_fits(direct_program(gather({.ranks = 2})), Target::msccl); }) ==
        "error: this does not fit msccl: it has no gather collective\nhelp: use --target tutti or "
        "azure or rccl or mscclpp");
}

TEST_CASE("the XML header follows each runtime's conventions") {
  CHECK(check_fits(direct_program(reducescatter({.ranks = 2})), Target::msccl).coll() ==
        "reduce_scatter");
  const Schedule gathered =
      check_fits(direct_program(gather({.ranks = 4, .chunks = 3})), Target::rccl);
  CHECK(gathered.chunks_per_loop == 3);
  CHECK(gathered.max_bytes == 1 << 28);

  Collective uneven("uneven", {.ranks = 2}, {.input = 1, .output = 3});
  uneven.expect(1, 2, {{.rank = 0}});
  CHECK(check_fits(direct_program(uneven), Target::msccl).gpus[0].declared(BufferKind::input) == 3);
  CHECK(error_of<ProgramError>([&] {
          compiled(direct_program(uneven), {.target = Target::msccl, .max_bytes = 0});
        }) == Containing("a maxBytes of 0 means never"));
}

TEST_CASE("large counts are split evenly, and still fuse") {
  const Program p(broadcast({.ranks = 3, .chunks = 143, .in_place = true}));
  p.input().chunk(0, 0, {.count = 143}).send({.to = 1}).send({.to = 2});
  CHECK(outline(compiled(p, {.target = Target::azure}), 1) ==
        "rcs -> input[0:47]; rcs -> input[47:95]; rcs -> input[95:143]");
}

TEST_CASE("rccl gets sends and local reductions, with no scratch out of place") {
  const auto ring = [](const char* in_place_setting) {
    return built_in("allreduce_ring", "full:2", {in_place_setting}, {.target = Target::rccl});
  };
  CHECK(outline(ring("in_place=true"), 0) ==
        "s input[0]; r -> scratch[0]; re scratch[0] -> input[1]; s input[1]; r -> input[0]");
  CHECK(outline(ring("in_place=false"), 0) ==
        "s input[0]; r -> output[1]; re input[1] -> output[1]; s output[1]; r -> output[0]");
}

TEST_CASE("long blocks are spread over more channels") {
  for (const Target target : msccl_runtimes) {
    const Schedule ring =
        check_fits(built_in("allreduce_ring", "full:140", {}, {.target = target}), target);
    CHECK(ring.channels > 1);
    CHECK(ring.gpus[0].blocks.size() <= 16);
  }
}

TEST_CASE("many peers are spread over more channels, and share blocks where they must") {
  CHECK(check_fits(direct_program(alltoall({.ranks = 40, .chunks = 3})), Target::azure)
            .gpus[0]
            .blocks.size() == 79);
  CHECK(check_fits(direct_program(alltoall({.ranks = 40, .chunks = 3})), Target::rccl)
            .gpus[0]
            .blocks.size() == 39);
}

TEST_CASE("blocks that are waited for get ids within the depid limit") {
  // Rank 0 has a block for each peer. Its last block receives the chunk that all the others send.
  const Program p(broadcast({.ranks = 150, .chunks = 2, .in_place = true, .root = 149}));
  for (int rank = 0; rank < 149; ++rank) p.input().chunk(149, 0).send({.to = rank});
  const Chunk second = p.input().chunk(149, 1).send({.to = 0, .channel = 9});
  for (int rank = 1; rank < 149; ++rank) second.send({.to = rank, .channel = 0});
  CHECK(compiled(p).verdict().loads_in().empty());
  CHECK(check_fits(p, Target::azure).gpus[0].blocks.size() == 150);
}

TEST_CASE("long chains of local reductions are broken up, and spread over blocks") {
  Collective total("total", {.ranks = 1}, {.input = 300, .output = 1});
  Sources all;
  for (int part = 0; part < 300; ++part) all.push_back({.index = part});
  total.expect(0, 0, all);
  CHECK(check_fits(direct_program(total), Target::msccl).gpus[0].blocks.size() == 2);
}

TEST_CASE("channels with large numbers are renumbered") {
  const Program p(broadcast({.ranks = 2, .in_place = true}));
  p.input().chunk(0, 0).send({.to = 1, .channel = 40});
  CHECK(check_fits(p, Target::azure).channels == 1);
  CHECK(check_fits(p, Target::rccl).channels == 41);
}

TEST_CASE("the error for a program that cannot fit names the limit and the option to change") {
  CHECK(error_of<ProgramError>([] {
          built_in("allreduce_ndv2", "ndv2", {}, {.instances = 17, .target = Target::rccl});
        }) == Containing("it allows at most 64 blocks per rank, and rank 0 has 85"));
  CHECK(error_of<ProgramError>(
            [] { check_fits(direct_program(alltoall({.ranks = 70})), Target::rccl); }) ==
        Containing("help: use a --topology with fewer ranks, a program with fewer chunks or hints, "
                   "or --target tutti"));
}

}  // namespace
}  // namespace tutti::test
