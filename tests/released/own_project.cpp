// Writes an allreduce, compiles it, saves it, and runs the file on four ranks.
#include <tutti/compiler/compile.h>
#include <tutti/runtime/communicator.h>
#include <tutti/topologies/catalog.h>

#include <iostream>

namespace {

constexpr int ranks = 4;

/// The sum is made on its way down the line, and then sent back.
tutti::Program there_and_back() {
  tutti::Program program(tutti::allreduce({.ranks = ranks, .in_place = true}));
  tutti::Chunk sum = program.input().chunk(0, 0);
  for (int rank = 1; rank < ranks; ++rank) sum = sum.reduce({.into = rank});
  for (int rank = ranks - 2; rank >= 0; --rank) sum = sum.send({.to = rank});
  return program;
}

}  // namespace

int main() try {
  tutti::compile(there_and_back(), tutti::find_topology("line:4")).save("sum.xml");
  tutti::Communicator::threads(ranks, [](tutti::Communicator& comm) {
    std::vector<int> data(1000, comm.rank() + 1);
    comm.run(comm.load("sum.xml"), data, data);
    if (comm.rank() == 0) std::cout << "the sum is " << data.back() << '\n';
  });
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
