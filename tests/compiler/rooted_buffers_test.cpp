// Tests that the compiler and the verifiers keep no state for the buffers that only a root needs,
// and that they still handle a rank that uses such a buffer.
#include <tutti/compiler/analysis/chunk_numbering.h>
#include <tutti/compiler/lower_to_plan.h>
#include <tutti/compiler/verify/plan/plan_index.h>
#include <tutti/dsl/chunk_graph.h>
#include <tutti/tests/compiler/verify/first_finding.h>
#include <tutti/tests/support/backend_config.h>

namespace tutti::test {
namespace {

TEST_CASE("a gather or scatter has state for a number of chunks in proportion to its ranks") {
  constexpr int ranks = 100;
  for (const CollectiveKind kind : {CollectiveKind::gather, CollectiveKind::scatter})
    for (const bool in_place : {false, true}) {
      INFO(name(kind), " ", in_place);
      const Collective collective(kind, {.ranks = ranks, .in_place = in_place, .root = 37});
      const int expected = in_place ? 2 * ranks - 1 : 2 * ranks;
      const Program program = direct_program(collective);
      int used = 0;
      for (const IndexSpan& chunks : used_chunks(program.graph())) used += chunks.size();
      const VerifiedSchedule verified = compiled(program);
      int scratch = 0;
      for (const Gpu& gpu : verified.schedule().gpus) scratch += gpu.declared(BufferKind::scratch);
      const ChunkNumbering chunk_ids =
          ChunkNumbering::build(verified.step_graph(), collective).value_or(ChunkNumbering());
      const ExecutionPlan plan = lower_to_plan(verified, build_dataflow(verified, in_place), {});
      const plan_verifier::PlanIndex index(plan);

      CHECK(used <= 2 * expected);  // `direct_program` may copy each part to scratch.
      CHECK(chunk_ids.size() - scratch == expected);
      CHECK(index.location_count() - index.slot_count() == expected);
    }
}

TEST_CASE("a gather may relay through the outputs of the other ranks") {
  for (const bool in_place : {false, true}) {
    Program p(gather({.ranks = 5, .chunks = 2, .in_place = in_place, .root = 4}));
    for (int rank = 0; rank < 5; ++rank) {
      p.input().chunk(rank, 0, {.count = 2}).send({rank, p.output(), 2 * rank});
      if (rank > 0) p.output().chunk(rank - 1, 0, {.count = 2 * rank}).send({.to = rank});
    }
    CHECK(error_of<ProgramError>([&] { p.output().chunk(2, 6); }) == Containing("uninitialized"));
    CHECK(run_seeded(compiled(p), {{DataType::f32, Op::sum, 6}}) == "");
  }
}

TEST_CASE("the verifier follows a gather's larger buffer on every rank") {
  // The file names no root, and the steps gather on rank 1.
  const std::string text = R"(gather ngpus=2 nchunksperloop=2 inplace=0 outofplace=1
      gpu
      tb send=1
      s i0
      gpu
      tb recv=0
      r o0
      cpy i0 o1)";
  CHECK(first_finding(text) == "ok");
  CHECK(first_finding(replaced(text, "cpy i0 o1", "nop")) ==
        Containing("rank 1 output[1] must hold input[0] of rank 1, but nothing writes it"));
  CHECK(first_finding(replaced(text, "s i0", "s o1"), {.root = 1}) ==
        Containing("reads output[1], which nothing has written"));
}

}  // namespace
}  // namespace tutti::test
