// Tests sends and receives, the uneven collectives and asynchronous calls on every backend.
#include <tutti/tests/runtime/gpu_floats.h>

#include <thread>

namespace tutti::test {
namespace {

Output floats_at(const GpuFloats& data, int first, int count) {
  return {static_cast<float*>(data.all().data) + first, count, DataType::f32};
}

TEST_CASE("a ring of sends that are larger than any buffer of the runtime does not deadlock") {
  run_with_p2p(3, [](Communicator& comm) {
    const int previous = (comm.rank() + 2) % 3;
    const GpuFloats sent(comm, 300'000, static_cast<float>(comm.rank()));
    const GpuFloats received(comm, 300'000, -1);
    comm.group(
        {P2pOp::send(sent.all(), (comm.rank() + 1) % 3), P2pOp::recv(received.all(), previous)});
    received.require_all(static_cast<float>(previous));
  });
}

TEST_CASE("a rank may end once its message is complete, while its peer's group still runs") {
  run_with_p2p(3, [](Communicator& comm) {
    const GpuFloats first(comm, 10, static_cast<float>(comm.rank()));
    const GpuFloats second(comm, 10, static_cast<float>(comm.rank()));
    if (comm.rank() == 0) {
      comm.group({P2pOp::send(first.all(), 1), P2pOp::recv(second.all(), 2)});
      second.require_all(2);
    } else if (comm.rank() == 1) {
      comm.recv(first.all(), 0);
      first.require_all(0);
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      comm.send(second.all(), 0);
    }
  });
}

TEST_CASE("only two ranks take part in a message, and collectives pass a pending receive") {
  run_with_p2p(3, [](Communicator& comm) {
    const GpuFloats message(comm, 10, static_cast<float>(comm.rank()));
    const GpuFloats data(comm, 10, 1);
    comm.barrier();
    AsyncRequest request;
    if (comm.rank() == 0) request = comm.irecv(message.all(), 1);
    comm.allreduce(data.all(), data.all());
    comm.synchronize();
    require(request.test() == (comm.rank() != 0), "the receive is complete before its send");
    comm.barrier();
    if (comm.rank() == 1) comm.send(message.all(), 0);
    request.wait();
    comm.barrier();
    message.require_all(comm.rank() == 2 ? 2 : 1);
    data.require_all(3);
  });
}

TEST_CASE("an asynchronous call progresses while its rank is outside tutti") {
  run_with_p2p(2, [](Communicator& first) {
    Communicator comm = first.split(0);
    const GpuFloats data(comm, 3000, 1);
    const GpuFloats message(comm, 100'000, static_cast<float>(comm.rank()));
    first.barrier();
    if (comm.rank() == 0) {
      const std::array requests{comm.iallreduce(data.all(), data.all()),
                                comm.isend(message.all(), 1)};
      first.barrier();  // Rank 1 gets here only once both calls are complete there.
      for (const AsyncRequest& request : requests) request.wait();
    } else {
      comm.recv(message.all(), 0);
      comm.allreduce(data.all(), data.all());
      comm.synchronize();
      first.barrier();
    }
    first.barrier();
    data.require_all(2);
    message.require_all(0);
  });
}

TEST_CASE("alltoallv takes offsets, and allgatherv and reducescatterv run in place") {
  run_with_p2p(2, [](Communicator& comm) {
    const auto read = [](const Memory& memory) {
      std::vector<float> values(memory.size() / sizeof(float));
      memory.read(0, std::as_writable_bytes(std::span(values)));
      return values;
    };
    const int rank = comm.rank();
    const auto own = static_cast<float>(rank + 1);
    const Memory memory = comm.allocate(8 * sizeof(float));
    const std::span data = memory.as<float>();
    const std::array initial{own, 10 * own, 100 * own, 0.0F, 0.0F, 0.0F, 0.0F, 0.0F};
    memory.write(0, std::as_bytes(std::span(initial)));
    using List = std::array<std::int64_t, 2>;
    comm.alltoallv(data.first(3), List{1, 1}, data.last(5), List{1, 1}, {List{2, 0}, List{4, 1}});
    comm.barrier();
    const float unit = rank == 0 ? 100 : 1;
    require(read(memory) == std::vector<float>{own, 10 * own, 100 * own, 0, 2 * unit, 0, 0, unit},
            "alltoallv");

    const List counts{1, 2};
    const std::span part = data.subspan(rank, counts[rank]);
    comm.reducescatterv(data.first(3), counts, part);
    comm.allgatherv(part, data.first(3), counts);
    comm.barrier();
    std::vector<float> found = read(memory);
    found.resize(3);
    require(found == std::vector<float>{3, 30, 300}, "reducescatterv and allgatherv");
  });
}

TEST_CASE("a message whose ends differ in type gives an error that names both") {
  run_with_p2p(2, [](Communicator& comm) {
    const GpuFloats data(comm, 8, 1);
    comm.barrier();
    const std::string error = error_of<Error>([&] {
      if (comm.rank() == 0)
        comm.send(floats_at(data, 0, 8), 1);
      else
        comm.recv({data.all().data, 8, DataType::i32}, 0);
      comm.barrier();
    });
    // Over NCCL, the sender may learn only that its peer has aborted.
    if (comm.rank() == 1 || error != Containing("NCCL"))
      require_contains(error, "rank 0 sends 8 f32 elements, but rank 1 receives 8 i32 elements");
  });
}

TEST_CASE("abort from another thread ends a blocking call and the pending requests") {
  using namespace std::chrono_literals;
  run_with_p2p(2, [](Communicator& first) {
    Communicator comm = first.split(0);
    check_allreduce(comm);
    const GpuFloats data(comm, 100, 1);
    first.barrier();
    if (comm.rank() == 0) {
      const AsyncRequest receive = comm.irecv(floats_at(data, 0, 10), 1);
      const AsyncRequest sum = comm.iallreduce(floats_at(data, 10, 90), floats_at(data, 10, 90));
      const std::jthread aborter([&] {
        std::this_thread::sleep_for(20ms);
        comm.abort();
      });
      for (const auto& wait : std::vector<std::function<void()>>{
               [&] { comm.barrier(); }, [&] { receive.wait(); }, [&] { sum.test(); }})
        require_contains(error_of<EnvironmentError>(wait), "rank 0 has aborted the communicator");
    }
    first.barrier();
  });
}

}  // namespace
}  // namespace tutti::test
