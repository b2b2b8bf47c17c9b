// Tests how TUTTI_DEBUG and TUTTI_SCHEDULES affect a program that is already built.
#include <tutti/tests/tools/command.h>

namespace tutti::test {
namespace {

TEST_CASE("TUTTI_DEBUG=info logs the transports and each choice of a schedule") {
  const Shell shell;
  const std::string log = shell.script("TUTTI_DEBUG=INFO tensor_parallel_mlp 3").out;
  CHECK(log == Containing("tutti: info: rank 1 of 3: the backend is cpu, on host 0 of 1; shared "
                          "memory to ranks 0, 2\n"));
  CHECK(log == Containing("in place, runs allreduce_allpairs: it is built in for sizes from"));
  CHECK(log == Containing("rank 0 of 3: broadcast with root 0 of "));
  CHECK(shell.script("TUTTI_DEBUG=warn tensor_parallel_mlp 3").out != Containing("tutti: info"));
  CHECK(shell.script("TUTTI_DEBUG=inof tensor_parallel_mlp 3").out ==
        Containing("unknown TUTTI_DEBUG level 'inof'"));
}

TEST_CASE("TUTTI_SCHEDULES loads a folder into every communicator that it has a schedule for") {
  const Shell shell;
  shell.write("tuned\033[2J/notes.txt", "");
  shell.tutti({"compile", "allreduce_ring", "--topology", "full:3", "-o", "tuned\033[2J/ring.xml"});
  const auto run = [&](int ranks) {
    return shell
        .script("TUTTI_DEBUG=info TUTTI_SCHEDULES=$(echo tuned*) tensor_parallel_mlp " +
                std::to_string(ranks))
        .out;
  };
  const std::string log = run(3);
  CHECK(log == Containing("3 workers match one"));
  CHECK(log == Containing("runs tuned\\x1b[2J/ring.xml: it was loaded for sizes from 0 bytes"));
  CHECK(run(2) == Containing("has 0 schedules for 2 ranks"));
  CHECK(shell.script("TUTTI_SCHEDULES=absent tensor_parallel_mlp 2").out ==
        Containing("absent: error: cannot read the folder"));
}

}  // namespace
}  // namespace tutti::test
