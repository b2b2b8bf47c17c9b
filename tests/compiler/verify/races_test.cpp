#include <tutti/tests/compiler/verify/verdicts.h>

namespace tutti::test {
namespace {

std::string relay(const std::string& send, const std::string& receive) {
  return first_finding(
      "broadcast ngpus=3 nchunksperloop=1 inplace=1 root=0\ngpu\ntb send=1\ns i0\ngpu\ntb "
      "send=2\n" +
      send + "\ntb recv=0\n" + receive + "\ngpu\ntb recv=1\nr i0");
}

TEST_CASE("a race shows both steps, and the dependency that mends it") {
  CHECK(relay("s i0", "r i0") ==
        "race: x.xml:7: error: rank 1, block 0, step 0 (s input[0]) reads input[0] in a race\n"
        "x.xml:9: note: rank 1, block 1, step 0 (r -> input[0]) writes input[0], and nothing "
        "orders the two\n"
        "help: put depid=\"1\" deps=\"0\" on line 7, and hasdep=\"1\" on line 9");
  CHECK(relay("s i0 depid=1 deps=0", "r i0 hasdep=1") == "ok");
}

/// Rank 0 sends from one block, and another receives what rank 1 returns.
std::string round_trip(const std::string& there, const std::string& back) {
  return first_finding(
      "custom ngpus=2 nchunksperloop=3\ngpu i_chunks=3\ntb send=1\ns i0 cnt=2\ntb recv=1\n" + back +
      " cnt=2\ngpu s_chunks=2\ntb send=0 recv=0\n" + there);
}

TEST_CASE("messages order steps by way of other ranks, but a stream runs at the same time") {
  CHECK(round_trip("r s0 cnt=2\ns s0 cnt=2", "r i1") == Containing("overwrites-input"));
  CHECK(round_trip("rcs s0 cnt=2", "r i0") == Containing("overwrites-input"));
  CHECK(
      round_trip("rcs s0 cnt=2", "r i1") ==
      "race: x.xml:6: error: rank 0, block 1, step 0 (r -> input[1:3]) writes input[1] in a race\n"
      "x.xml:4: note: rank 0, block 0, step 0 (s input[0:2]) reads input[1], and one message "
      "streams through both\n"
      "help: give the two the same range, or ranges that do not overlap");
}

TEST_CASE("a full FIFO orders nothing") {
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

TEST_CASE("a file that claims both placements must be right both ways") {
  const std::string steps =
      "gpu\ntb send=1\ns i0\ntb recv=1\nrrc i0 o0\ngpu\ntb send=0\ns i0\ntb recv=0\nrrc i0 o0";
  CHECK(first_finding("allreduce ngpus=2 nchunksperloop=1 outofplace=1\n" + steps) == "ok");
  CHECK(first_finding("allreduce ngpus=2 nchunksperloop=1 outofplace=1 inplace=1\n" + steps) ==
        Containing("race: x.xml:6: error: in place, "));
}

}  // namespace
}  // namespace tutti::test
