// Tests the deadlock check: the size at which a schedule hangs, and the cycle that is reported.
#include <tutti/tests/compiler/verify/first_finding.h>

namespace tutti::test {
namespace {

/// Verifies an allgather in which both ranks send `count` chunks before they receive.
std::string verify_exchange(const std::string& header, int count) {
  const std::string n = std::to_string(count);
  return first_finding("allgather ngpus=2 inplace=1 nchunksperloop=" + std::to_string(2 * count) +
                       " " + header + "\ngpu\ntb send=1 recv=1\ns o0 cnt=" + n + "\nr o" + n +
                       " cnt=" + n + "\ngpu\ntb send=0 recv=0\ns o" + n + " cnt=" + n +
                       "\nr o0 cnt=" + n);
}

TEST_CASE("a size-dependent deadlock is reported with its size and its cycle") {
  CHECK(verify_exchange("", 3) ==
        "deadlock: x.xml:4: error: the schedule hangs above 6 MiB, where a message holds only 1 "
        "chunk: 2 steps wait for each other\n"
        "x.xml:4: note: rank 0, block 0, step 0 (s output[0:3]) waits for room in its FIFO to rank "
        "1\n"
        "x.xml:8: note: rank 1, block 0, step 0 (s output[3:6]) waits for room in its FIFO to rank "
        "0\n"
        "help: put sends and receives on separate blocks, or send less before receiving, or set "
        "maxBytes=\"6291456\"");
  CHECK(verify_exchange("", 2) == "ok");
  CHECK(verify_exchange("", 7) == Containing("above 7 MiB, where a message holds only 3 chunks"));
  CHECK(verify_exchange("", 143) == Containing("the schedule hangs at every size"));
}

TEST_CASE("a deadlock only above maxBytes is a warning") {
  CHECK(verify_exchange("maxBytes=6291456", 3) ==
        Containing("warning: beyond its maxBytes, the schedule would hang above 6 MiB"));
  CHECK(verify_exchange("maxBytes=6291457", 3) ==
        Containing("error: the schedule hangs above 6 MiB"));
  CHECK(verify_exchange("maxBytes=0", 3) == Containing("error: the schedule hangs above 6 MiB"));
}

TEST_CASE("the protocol sets the depth of the FIFOs and the size of a message") {
  CHECK(verify_exchange("proto=LL", 8) == "ok");
  CHECK(verify_exchange("proto=LL", 9) == Containing("hangs above 288 KiB"));
  CHECK(verify_exchange("proto=LL128", 9) == Containing("hangs above 5184000 bytes"));
}

TEST_CASE("a deadlock report shows the shortest cycle and omits blocks outside it") {
  CHECK(first_finding(R"(
      custom ngpus=1 nchunksperloop=1
      gpu i_chunks=1
      tb
      cpy i0 i0 depid=1 deps=0 hasdep=1
      tb
      cpy i0 i0 depid=2 deps=0 hasdep=1
      tb
      cpy i0 i0 depid=0 deps=0 hasdep=1
      tb
      cpy i0 i0 depid=4 deps=0
      tb
      nop depid=4 deps=0
      cpy i0 i0 hasdep=1)") ==
        "deadlock: x.xml:12: error: the schedule hangs at every size: a step waits for its own "
        "block\n"
        "x.xml:12: note: rank 0, block 4, step 0 (nop) waits for step 1 of block 4\n"
        "help: reorder the steps, so that one of them can run first");
}

}  // namespace
}  // namespace tutti::test
