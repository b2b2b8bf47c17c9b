// Tests the structural errors from the step graph, the chunk numbering and the header checks.
#include <tutti/tests/compiler/verify/first_finding.h>

namespace tutti::test {
namespace {

/// Verifies a correct broadcast with one line replaced, and returns the finding's first line.
std::string verify_with_line(std::size_t number, const std::string& replacement) {
  std::vector<std::string> lines{"broadcast ngpus=2 nchunksperloop=3 inplace=1",
                                 "gpu s_chunks=1",
                                 "tb send=1",
                                 "s i0 cnt=3",
                                 "gpu",
                                 "tb recv=0",
                                 "r i0 cnt=3"};
  lines[number - 1] = replacement;
  std::string text;
  for (const std::string& line : lines) text += line + "\n";
  const std::string finding = first_finding(text);
  return finding.substr(0, finding.find('\n'));
}

TEST_CASE("each kind of malformed schedule is reported at its line") {
  const std::vector<std::tuple<int, std::string, std::string>> cases{
      {1, "broadcast ngpus=0 nchunksperloop=3",
       "1: error: ngpus is 0, but a schedule has 1 to 16384 ranks"},
      {1, "broadcast ngpus=2000000000 nchunksperloop=3",
       "1: error: ngpus is 2000000000, but a schedule has 1 to 16384 ranks"},
      {1, "broadcast ngpus=2 nchunksperloop=0",
       "1: error: nchunksperloop is 0, so the schedule has no chunks"},
      {1, "broadcast ngpus=2 nchunksperloop=2000000000",
       "1: error: 2 ranks of 2000000000 chunks each are past the limit of 16777216 chunks in all"},
      {1, "broadcast ngpus=2 nchunksperloop=8000000 inplace=1",
       "1: error: the buffers and step counts come to 24000006 chunks, past the limit of 1049600 "
       "for 2 steps"},
      {1, "broadcast ngpus=3 nchunksperloop=3", "1: error: rank 2 is missing: ngpus is 3"},
      {1, "broadcast ngpus=2 nchunksperloop=3 root=2",
       "1: error: root 2 is not one of the ranks 0 to 1"},
      {1, "allgather ngpus=2 nchunksperloop=3",
       "1: error: nchunksperloop is 3, but allgather needs an equal share for each of 2 ranks"},
      {1, "broadcast ngpus=2 nchunksperloop=2",
       "4: error: rank 0, block 0, step 0 (s input[0:3]) reaches outside the input, which has 2 "
       "chunks"},
      {1, "broadcast ngpus=2 nchunksperloop=3 nchannels=0",
       "3: error: block 0 of rank 0 is on channel 0, but nchannels is 0"},
      {5, "gpu id=0", "5: error: rank 0 is defined twice"},
      {5, "gpu id=2", "5: error: there is no rank 2: ngpus is 2"},
      {3, "tb send=0", "3: error: block 0 of rank 0 cannot have rank 0 as a peer"},
      {3, "tb send=1 chan=1", "3: error: block 0 of rank 0 is on channel 1, but nchannels is 1"},
      {3, "tb",
       "4: error: rank 0, block 0, step 0 (s input[0:3]) sends, but its block has send=\"-1\""},
      {3, "tb\ntb id=0 send=1", "4: error: block 0 of rank 0 is defined twice"},
      {3, "tb send=1\ntb send=1",
       "4: error: blocks 0 and 1 of rank 0 both send to rank 1 on channel 0"},
      {4, "s i0 cnt=0", "4: error: cnt is 0, but a step covers at least 1 chunk"},
      {4, "s i0 cnt=2000000000",
       "4: error: with this step, the counts add up past the limit of 33554432 chunks"},
      {4, "s i-1 cnt=3",
       "4: error: rank 0, block 0, step 0 (s input[-1:2]) reaches outside the input, which has 3 "
       "chunks"},
      {4, "s s0 cnt=3",
       "4: error: rank 0, block 0, step 0 (s scratch[0:3]) reaches outside the scratch, which has "
       "1 chunk"},
      {4, "s i0 cnt=2",
       "7: error: rank 1, block 0, step 0 (r -> input[0:3]) receives 3 chunks, but the matching "
       "send has 2"},
      {4, "s i0 cnt=3\ns i0",
       "5: error: rank 0, block 0, step 1 (s input[0]) is unmatched: on channel 0, rank 1 receives "
       "only 1 message from rank 0"},
      {4, "nop",
       "7: error: rank 1, block 0, step 0 (r -> input[0:3]) is unmatched: on channel 0, rank 0 "
       "sends nothing to rank 1"},
      {4, "s i0 cnt=3 depid=1 deps=0",
       "4: error: rank 0, block 0, step 0 (s input[0:3]) waits for block 1, which its rank does "
       "not have"},
      {4, "s i0 cnt=3 depid=1 deps=0\ntb\nnop hasdep=1",
       "4: error: rank 0, block 0, step 0 (s input[0:3]) waits for step 0 of block 1, but no step "
       "signals there or later"},
      {4, "s i0 cnt=3\ncpy i0 o1 cnt=2",
       "5: error: in place, the source and the destination of rank 0, block 0, step 1 (cpy "
       "input[0:2] -> output[1:3]) partly overlap"},
  };
  for (const auto& [line, replacement, error] : cases)
    CHECK(verify_with_line(line, replacement) == "malformed: x.xml:" + error);
}

TEST_CASE("unused peers, attributes and scratch do not make a schedule malformed") {
  CHECK(verify_with_line(3, "tb\ntb id=7 send=1 recv=1") == "ok");
  CHECK(verify_with_line(4, "s i0 cnt=3 dstbuf=x dstoff=-1\nnop cnt=0") == "ok");
  CHECK(verify_with_line(2, "gpu s_chunks=2000000000") == "ok");
}

}  // namespace
}  // namespace tutti::test
