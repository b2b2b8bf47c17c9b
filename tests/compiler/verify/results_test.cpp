// Tests the result check: uninitialized reads, wrong outputs, and the recognition of collectives.
#include <tutti/tests/compiler/verify/first_finding.h>

namespace tutti::test {
namespace {

/// Verifies a schedule of two ranks with one block each, which run the steps `first` and `second`.
std::string verify_two_ranks(const std::string& header, const std::string& first,
                             const std::string& second, const VerifyOptions& options = {}) {
  return first_finding(
      header + " ngpus=2\ngpu\ntb send=1 recv=1\n" + first + "\ngpu\ntb send=0 recv=0\n" + second,
      options);
}

TEST_CASE("an uninitialized read is reported once, and not again where its result is used") {
  const Verdict verdict =
      verify(sketch("allreduce ngpus=1 nchunksperloop=1\ngpu s_chunks=1\ntb\nre i0 s0\ncpy s0 o0"));
  REQUIRE(verdict.errors.size() == 1);
  CHECK(verdict.errors[0].kind == FindingKind::uninitialized);
  CHECK(to_string(verdict.errors[0].diagnostic) ==
        "x.xml:4: error: rank 0, block 0, step 0 (re input[0] -> scratch[0]) reads scratch[0], "
        "which nothing has written\n"
        "help: write it first: scratch starts undefined, as does output that aliases no input");
}

TEST_CASE("a wrong result names the rank, the chunk and the contributions") {
  const std::string header = "allreduce nchunksperloop=1 inplace=1";
  CHECK(verify_two_ranks(header, "s i0\nr i0", "rrcs i0 i0") == "ok");
  CHECK(verify_two_ranks(header, "s i0\nrrc i0 i0", "rrcs i0 i0") ==
        "wrong-result: x.xml:5: error: rank 0 output[0] must hold the sum of input[0] of ranks "
        "0-1; doubled: input[0] of rank 0\n"
        "x.xml:5: note: rank 0, block 0, step 1 (rrc input[0] -> input[0]): this reduction adds "
        "input[0] of rank 0 again\n"
        "help: the steps compute reduce to rank 1, not allreduce");
  CHECK(verify_two_ranks(header, "s i0\nr i0", "rrs i0") ==
        Containing("rank 1 output[0] must hold the sum of input[0] of ranks 0-1; missing: input[0] "
                   "of rank 0"));
}

TEST_CASE("a schedule that names no root may be correct for any one root") {
  CHECK(verify_two_ranks("broadcast nchunksperloop=1 inplace=1", "r i0", "s i0") == "ok");
  CHECK(verify_two_ranks("reduce nchunksperloop=1 inplace=1", "s i0", "rrc i0 i0") == "ok");
  CHECK(verify_two_ranks("broadcast nchunksperloop=1 inplace=1 root=0", "r i0", "s i0") ==
        Containing("the steps compute broadcast from rank 1, not broadcast from rank 0"));
  CHECK(verify_two_ranks("broadcast nchunksperloop=1 inplace=1", "r i0", "s i0", {.root = 0}) ==
        Containing("wrong-result"));
  CHECK(verify_two_ranks("allreduce nchunksperloop=1 inplace=1", "r i0", "s i0",
                         {.kind = CollectiveKind::broadcast}) == "ok");
}

TEST_CASE("the verifier recognizes the standard collective that a custom schedule computes") {
  const Verdict verdict =
      verify(sketch("custom ngpus=2 nchunksperloop=2\ngpu i_chunks=1\ntb send=1\ns i0\ngpu "
                    "o_chunks=2\ntb recv=0\nr o0\ncpy i0 o1"));
  CHECK(verdict.ok());
  CHECK((verdict.computes ? to_string(*verdict.computes) : "nothing") == "gather to rank 1");
}

TEST_CASE("a collective is recognized whatever buffers the header implies") {
  const auto computed = [](const VerifiedSchedule& correct, CollectiveKind label) {
    Schedule schedule = correct.schedule();
    schedule.kind = label;
    const Verdict verdict = verify(schedule);
    return verdict.computes ? to_string(*verdict.computes) : "nothing";
  };
  CHECK(computed(built_in("allreduce_ring", "full:4"), CollectiveKind::custom) == "allreduce");
  CHECK(computed(compiled(direct_program(reducescatter({.ranks = 3}))),
                 CollectiveKind::allreduce) == "reducescatter");
  CHECK(computed(compiled(direct_program(allgather({.ranks = 3}))), CollectiveKind::alltoall) ==
        "allgather");
}

TEST_CASE("an in-place custom schedule that declares only its input has an output of that size") {
  const std::string swap =
      "custom ngpus=2 nchunksperloop=1 inplace=1\ngpu i_chunks=1\ntb send=1 recv=1\ns i0\nr "
      "i0\ngpu\ntb send=0 recv=0\ns i0\nr i0\n";
  CHECK(VerifiedSchedule(sketch(swap)).collective(true).part_sources(0, 0) == Sources{{.rank = 1}});
  const VerifiedSchedule doubling(sketch(swap + replaced("...........", ".", "re i0 i0\n")));
  CHECK(error_of<ProgramError>([&] { doubling.collective(true); }) ==
        Containing("x.xml: error: with no specification, a schedule runs only if"));
}

TEST_CASE(
    "rccl's gather, whose nchunksperloop counts one part, is recognized by the root's buffer") {
  CHECK(first_finding("gather ngpus=2 nchunksperloop=2\ngpu\ntb send=1\ns i0 cnt=2\ngpu "
                      "o_chunks=4\ntb recv=0\nr o0 cnt=2\ncpy i0 o2 cnt=2") == "ok");
}

TEST_CASE("ranks that reduce in different orders get a warning") {
  std::string text = "allreduce ngpus=3 nchunksperloop=1\n";
  for (int rank = 0; rank < 3; ++rank)
    text += "gpu s_chunks=1\ntb send=" + std::to_string((rank + 1) % 3) +
            " recv=" + std::to_string((rank + 2) % 3) + "\ns i0\nrrs i0\nrrc i0 o0\n";
  CHECK(first_finding(text) == Containing("reduction-order: x.xml:11: warning: ranks 0 and 1 "
                                          "reduce output[0] in different orders"));
}

TEST_CASE("the first few errors of a kind are shown and the rest are counted") {
  const Verdict verdict = verify(sketch("allreduce ngpus=1 nchunksperloop=10\ngpu"));
  REQUIRE(verdict.errors.size() == 3);
  CHECK(to_string(verdict.errors[2].diagnostic) ==
        Containing("x.xml: note: and 7 more errors of this kind"));
}

}  // namespace
}  // namespace tutti::test
