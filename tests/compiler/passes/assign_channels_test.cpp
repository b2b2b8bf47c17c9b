// Tests the `assign_channels` pass, and its errors for conflicting hints.
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

/// Returns the error for two sends with these hints. Lines "+1" and "+2" are the two sends.
std::string hint_conflict_error(const SendTo& one, const SendTo& other) {
  const Program p(with_identity_output(Collective("any", {.ranks = 3})));
  const int first = __LINE__;
  p.input().chunk(0, 0).send(one);
  p.input().chunk(0, 0).send(other);
  return with_relative_lines(error_of<ProgramError>([&] { compiled(p); }), first);
}

TEST_CASE("assign_channels reports conflicting hints at the user's source lines") {
  CHECK(hint_conflict_error({.to = 1, .send_block = 0}, {.to = 2, .send_block = 0}) ==
        "+2: error: block 0 of rank 0 cannot send to rank 2\n"
        "+1: note: this hint makes the block send to rank 1\n"
        "help: a block has one peer in each direction: name another block, or none");
  CHECK(hint_conflict_error({.to = 1, .channel = 0, .recv_block = 3},
                            {.to = 1, .channel = 1, .recv_block = 3}) ==
        "+2: error: block 3 of rank 1 cannot be on channel 1\n"
        "+1: note: this hint puts the block, or a block connected to it, on channel 0\n"
        "help: a block has one channel: name another block, or leave the channel unset");
  CHECK(hint_conflict_error({.to = 1, .channel = 2, .send_block = 0},
                            {.to = 1, .channel = 2, .send_block = 1}) ==
        "+2: error: block 1 of rank 0 cannot send to rank 1 on channel 2\n"
        "+1: note: this hint gives that connection to block 0\n"
        "help: a connection has one block at each end: use another channel, or the same blocks");
}

TEST_CASE("assign_channels finds channels for named blocks that have none") {
  const Program p(broadcast({.ranks = 2, .chunks = 2, .in_place = true}));
  p.input().chunk(0, 0).send({.to = 1, .send_block = 1});
  p.input().chunk(0, 1).send({.to = 1, .channel = 0, .send_block = 0});
  const VerifiedSchedule schedule = compiled(p);
  CHECK(outline(schedule, 0) == "s input[1] | s input[0]");
  CHECK(schedule.schedule().gpus[0].blocks[1].channel == 1);
}

TEST_CASE("assign_channels keeps a relay on the channel of the transfer that it forwards") {
  const Program p(broadcast({.ranks = 3, .in_place = true}));
  p.input().chunk(0, 0).send({.to = 1, .channel = 2}).send({.to = 2});
  CHECK(outline(compiled(p), 1) == "rcs -> input[0]");
}

}  // namespace
}  // namespace tutti::test
