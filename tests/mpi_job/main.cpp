// A job for mpi_test.cpp, which runs it under mpirun. The argument names a scenario. Each rank
// prints its error, or "ok".
#include <tutti/runtime/mpi.h>

#include <algorithm>
#include <iostream>
#include <map>

namespace {

using tutti::Communicator;
using tutti::P2pOp;

int world_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

Communicator join(bool spans_hosts) {
  return Communicator::from_mpi(MPI_COMM_WORLD, {.timeout = std::chrono::seconds(20),
                                                 .host_id = spans_hosts ? world_rank() / 2 : 0});
}

/// Rank 1 reaches tutti's barrier only after it has received a message that is too large for MPI to
/// send without the help of rank 0, which is already in the barrier.
void wait_with_pending_mpi_message() {
  Communicator comm = join(/*spans_hosts=*/false);
  std::vector<char> message(16 << 20);
  const auto size = static_cast<int>(message.size());
  for (const bool is_async : {false, true}) {
    const auto barrier = [&] { is_async ? comm.ibarrier().wait() : comm.barrier(); };
    if (comm.rank() == 0) {
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Send_init(message.data(), size, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
      MPI_Start(&request);
      barrier();
      for (int is_done = 0; is_done == 0;) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
      MPI_Request_free(&request);
      continue;
    }
    if (comm.rank() == 1)
      MPI_Recv(message.data(), size, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    barrier();
  }
}

void overlap_calls_across_hosts() {
  Communicator comm = join(/*spans_hosts=*/true);
  Communicator other = comm.split(0);
  const int rank = comm.rank();
  const int ranks = comm.ranks();
  std::vector<int> sum(300'000, rank);
  std::vector<int> largest(3, rank);
  const std::vector<int> sent(500'000, rank);
  std::vector<int> received(sent.size());
  const std::array requests{comm.igroup({P2pOp::send(sent, (rank + 1) % ranks),
                                         P2pOp::recv(received, (rank + ranks - 1) % ranks)}),
                            comm.iallreduce(sum, sum)};
  other.allreduce(largest, largest, tutti::Op::max);
  for (const tutti::AsyncRequest& request : requests) request.wait();
  tutti::require(sum == std::vector(sum.size(), ranks * (ranks - 1) / 2) &&
                     largest == std::vector(3, ranks - 1) &&
                     received == std::vector(sent.size(), (rank + ranks - 1) % ranks),
                 "a result is wrong");
}

void mismatch_across_hosts() {
  Communicator comm = join(/*spans_hosts=*/true);
  std::vector<float> data(100'000);
  if (comm.rank() == 0) comm.send(data, 3);
  if (comm.rank() == 3) comm.recv(std::span(data).first(5), 0);
  comm.barrier();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, std::pair<void (*)(), int>> scenarios{
      {"progress", {wait_with_pending_mpi_message, MPI_THREAD_FUNNELED}},
      {"overlap", {overlap_calls_across_hosts, MPI_THREAD_MULTIPLE}},
      {"overlap-single-threaded", {overlap_calls_across_hosts, MPI_THREAD_SINGLE}},
      {"mismatch", {mismatch_across_hosts, MPI_THREAD_SINGLE}}};
  const auto [scenario, thread_level] = scenarios.at(argv[argc - 1]);
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, thread_level, &provided);
  try {
    scenario();
    std::cout << "ok\n";
  } catch (const tutti::Error& error) {
    std::cout << error.diagnostics()[0].message + '\n';
  }
  MPI_Finalize();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
