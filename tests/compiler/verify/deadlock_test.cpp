#include <tutti/tests/compiler/verify/verdicts.h>

namespace tutti::test {
namespace {

std::string exchange(const std::string& header, int count) {
  const std::string n = std::to_string(count);
  return first_finding("allgather ngpus=2 inplace=1 nchunksperloop=" + std::to_string(2 * count) +
                       " " + header + "\ngpu\ntb send=1 recv=1\ns o0 cnt=" + n + "\nr o" + n +
                       " cnt=" + n + "\ngpu\ntb send=0 recv=0\ns o" + n + " cnt=" + n +
                       "\nr o0 cnt=" + n);
}

TEST_CASE("a hang that depends on the size gives the size and the cycle") {
  CHECK(exchange("", 3) ==
        "deadlock: x.xml:4: error: it hangs above 6 MiB, where a message holds only 1 chunk: 2 "
        "steps wait for each other\n"
        "x.xml:4: note: rank 0, block 0, step 0 (s output[0:3]) waits for room in its FIFO to rank "
        "1\n"
        "x.xml:8: note: rank 1, block 0, step 0 (s output[3:6]) waits for room in its FIFO to rank "
        "0\n"
        "help: put sends and receives on separate blocks, or send less before receiving, or set "
        "maxBytes=\"6291456\"");
  CHECK(exchange("", 2) == "ok");
  CHECK(exchange("", 7) == Containing("above 7 MiB, where a message holds only 3 chunks"));
  CHECK(exchange("", 143) == Containing("it hangs at every size"));
}

TEST_CASE("a hang only beyond maxBytes is a warning") {
  CHECK(exchange("maxBytes=6291456", 3) ==
        Containing("warning: beyond its maxBytes, it would hang above 6 MiB"));
  CHECK(exchange("maxBytes=6291457", 3) == Containing("error: it hangs above 6 MiB"));
  CHECK(exchange("maxBytes=0", 3) == Containing("error: it hangs above 6 MiB"));
}

TEST_CASE("the protocol sets the depth of the FIFOs and the size of a message") {
  CHECK(exchange("proto=LL", 8) == "ok");
  CHECK(exchange("proto=LL", 9) == Containing("hangs above 288 KiB"));
  CHECK(exchange("proto=LL128", 9) == Containing("hangs above 5184000 bytes"));
}

TEST_CASE("the shortest cycle is shown, without the blocks that only wait for it") {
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
        "deadlock: x.xml:12: error: it hangs at every size: a step waits for its own block\n"
        "x.xml:12: note: rank 0, block 4, step 0 (nop) waits for step 1 of block 4\n"
        "help: reorder the steps, so that one of these can go first");
}

}  // namespace
}  // namespace tutti::test
