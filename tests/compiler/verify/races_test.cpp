// Tests the race check: what orders two steps, and how a race is reported.
#include <tutti/tests/compiler/verify/first_finding.h>

namespace tutti::test {
namespace {

/// Verifies a broadcast in which rank 1 runs the steps `receive` and `send` on separate blocks.
std::string verify_relay(const std::string& send, const std::string& receive) {
  return first_finding(
      "broadcast ngpus=3 nchunksperloop=1 inplace=1 root=0\ngpu\ntb send=1\ns i0\ngpu\ntb "
      "send=2\n" +
      send + "\ntb recv=0\n" + receive + "\ngpu\ntb recv=1\nr i0");
}

TEST_CASE("a race report shows both steps and the dependency that fixes the race") {
  CHECK(verify_relay("s i0", "r i0") ==
        "race: x.xml:7: error: rank 1, block 0, step 0 (s input[0]) reads input[0] in a race\n"
        "x.xml:9: note: rank 1, block 1, step 0 (r -> input[0]) writes input[0], and nothing "
        "orders the two\n"
        "help: put depid=\"1\" deps=\"0\" on line 7, and hasdep=\"1\" on line 9");
  CHECK(verify_relay("s i0 depid=1 deps=0", "r i0 hasdep=1") == "ok");
}

/// Verifies a schedule in which rank 0 sends from one block, rank 1 runs the steps `peer_steps`,
/// and another block of rank 0 receives the reply with the step `receive`.
std::string verify_round_trip(const std::string& peer_steps, const std::string& receive) {
  return first_finding(
      "custom ngpus=2 nchunksperloop=3\ngpu i_chunks=3\ntb send=1\ns i0 cnt=2\ntb recv=1\n" +
      receive + " cnt=2\ngpu s_chunks=2\ntb send=0 recv=0\n" + peer_steps);
}

TEST_CASE("messages order steps through other ranks, but a relay chain runs concurrently") {
  CHECK(verify_round_trip("r s0 cnt=2\ns s0 cnt=2", "r i1") == Containing("overwrites-input"));
  CHECK(verify_round_trip("rcs s0 cnt=2", "r i0") == Containing("overwrites-input"));
  CHECK(
      verify_round_trip("rcs s0 cnt=2", "r i1") ==
      "race: x.xml:6: error: rank 0, block 1, step 0 (r -> input[1:3]) writes input[1] in a race\n"
      "x.xml:4: note: rank 0, block 0, step 0 (s input[0:2]) reads input[1], and both are in one "
      "relay chain\n"
      "help: give both steps the same range, or ranges that do not overlap");
}

TEST_CASE("backpressure from a full FIFO does not order steps") {
  CHECK(first_finding(R"(
      custom ngpus=2 nchunksperloop=1
      gpu i_chunks=1 s_chunks=1
      tb send=1
      s i0
      s i0
      s i0
      s i0 hasdep=1
      tb recv=1
      r s0
      tb
      cpy i0 s0 depid=0 deps=3
      gpu s_chunks=1
      tb send=0 recv=0
      s i0
      r s0
      r s0
      r s0
      r s0)") == Containing("race: "));
}

TEST_CASE("a schedule that allows in-place and out-of-place calls is verified in both modes") {
  const std::string steps =
      "gpu\ntb send=1\ns i0\ntb recv=1\nrrc i0 o0\ngpu\ntb send=0\ns i0\ntb recv=0\nrrc i0 o0";
  CHECK(first_finding("allreduce ngpus=2 nchunksperloop=1 outofplace=1\n" + steps) == "ok");
  CHECK(first_finding("allreduce ngpus=2 nchunksperloop=1 outofplace=1 inplace=1\n" + steps) ==
        Containing("race: x.xml:6: error: in place, "));
}

}  // namespace
}  // namespace tutti::test
