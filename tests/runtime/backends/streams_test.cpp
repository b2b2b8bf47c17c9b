// Calls on the caller's streams and in its graphs, on the stand-in and on real GPUs alike.
#include <tutti/tests/runtime/gpu_floats.h>
#include <tutti/tests/support/schedules.h>

#include <cuda_runtime_api.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <thread>

namespace tutti::test {
namespace {

constexpr int count = 1001;

void ok(cudaError_t status, SourceLocation where = SourceLocation::current()) {
  require(status == cudaSuccess, cudaGetErrorString(status), where);
}

std::shared_ptr<CUstream_st> make_stream() {
  cudaStream_t stream = nullptr;
  ok(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

/// Holds up a stream for as long as it lives.
class Gate {
 public:
  explicit Gate(Stream stream) {
    const auto wait = [](void* future) {
      std::unique_ptr<std::future<void>>(static_cast<std::future<void>*>(future))->wait();
    };
    ok(cudaLaunchHostFunc(stream, wait, new std::future(opening_.get_future())));
  }

 private:
  std::promise<void> opening_;
};

/// The stream of the first rank that has this one's process and GPU.
Stream stream_of_gpu(Communicator& comm, Stream own) {
  struct Seat {
    pid_t process = ::getpid();
    int gpu = 0;
    Stream stream = nullptr;
  } seat{.stream = own};
  ok(cudaGetDevice(&seat.gpu));
  const std::vector<Seat> seats = comm.exchange(seat);
  const auto is_fellow = [&](const Seat& other) {
    return other.process == seat.process && other.gpu == seat.gpu;
  };
  return std::ranges::find_if(seats, is_fellow)->stream;
}

/// What the owner of a stream does with its graph could spoil another rank's capture, or wait for
/// that rank's kernel.
void run_on_owner(Communicator& comm, bool is_owner, const std::function<void()>& work) {
  comm.barrier();
  if (is_owner) work();
  comm.barrier();
}

void on_each_machine(const std::function<void(Communicator&, const VerifiedSchedule&)>& body) {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  for (const Machine& machine : machines_with_gpus(2)) {
    INFO(machine.name);
    CHECK_NOTHROW(machine.run(2, [&](Communicator& comm) { body(comm, machine.adapt(ring)); }));
  }
}

TEST_CASE("a call returns while its stream is busy, and takes its turn there") {
  on_each_machine([](Communicator& comm, const VerifiedSchedule& ring) {
    const Plan plan = comm.load(ring);
    const GpuFloats before(comm, count, 3);
    const GpuFloats data(comm, count, -1);
    const GpuFloats after(comm, count, -1);
    const auto stream = make_stream();
    const auto copy = [&](const GpuFloats& from, const GpuFloats& to) {
      ok(cudaMemcpyAsync(to.all().data, from.all().data, count * sizeof(float),
                         cudaMemcpyDeviceToDevice, stream.get()));
    };
    comm.use_stream(stream.get());
    comm.barrier();
    {
      std::optional<Gate> gate;
      if (comm.rank() == 1) gate.emplace(stream.get());
      copy(before, data);
      comm.run(plan, data.all(), data.all());
      copy(data, after);
      require(cudaStreamQuery(stream.get()) == cudaErrorNotReady, "the stream has not waited");
      comm.barrier();
    }
    comm.synchronize();
    after.require_all(6);
  });
}

TEST_CASE("calls keep their order from one stream to another") {
  on_each_machine([](Communicator& comm, const VerifiedSchedule& ring) {
    const Plan plan = comm.load(ring);
    const GpuFloats data(comm, count, static_cast<float>(comm.rank() + 1));
    const std::array streams{make_stream(), make_stream()};
    comm.barrier();
    {
      const Gate gate(streams[0].get());
      for (const int turn : {0, 1}) {
        comm.use_stream(streams[turn].get());
        comm.run(plan, data.all(), data.all(), {.op = turn == 0 ? Op::max : Op::sum});
      }
      comm.barrier();
    }
    comm.synchronize();
    data.require_all(4);
  });
}

TEST_CASE("a graph replays its calls between others, even once their plan is dropped") {
  on_each_machine([](Communicator& comm, const VerifiedSchedule& ring) {
    const GpuFloats data(comm, count, 1);
    const auto own = make_stream();
    Stream stream = stream_of_gpu(comm, own.get());
    const bool leads = stream == own.get();
    comm.use_stream(stream);
    comm.load(ring);
    const auto sum = [&] { comm.allreduce(data.all(), data.all()); };
    const auto lead = [&](const std::function<void()>& work) { run_on_owner(comm, leads, work); };

    cudaGraph_t graph = nullptr;
    cudaGraphExec_t instance = nullptr;
    lead([&] { ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)); });
    sum();
    sum();
    lead([&] { ok(cudaStreamEndCapture(stream, &graph)); });
    lead([&] { ok(cudaGraphInstantiate(&instance, graph, 0)); });
    data.require_all(1);
    for (int replay = 0; replay < 4; ++replay) {
      lead([&] { ok(cudaGraphLaunch(instance, stream)); });
      sum();
      comm.synchronize();
      if (replay > 0) comm.load(ring);
    }
    data.require_all(4096);
    lead([&] {
      ok(cudaGraphExecDestroy(instance));
      ok(cudaGraphDestroy(graph));
    });
  });
}

TEST_CASE("a call that a peer comes too late for ends at its deadline, and the GPU still works") {
  for (Machine machine : machines_with_gpus(2)) {
    if (!machine.forks || machine.options.backend != Backend::cuda) continue;
    machine.options.timeout = std::chrono::seconds(3);
    const TemporaryFolder folder;
    error_of<EnvironmentError>([&] {
      machine.run(2, [&](Communicator& comm) {
        sum_ones(comm, count);
        const GpuFloats data(comm, count, 1);
        if (comm.rank() == 1) return std::this_thread::sleep_for(std::chrono::seconds(4));
        const std::string error = error_of<EnvironmentError>([&] { sum_ones(comm, count); });
        data.require_all(1);
        folder.write("error", error);
      });
    });
    CHECK(folder.read("error") == Containing("timed out after 3 s: rank 0, block 0"));
  }
}

TEST_CASE("parts of a communicator that share GPUs run side by side") {
  for (const Machine& machine : threads_on_gpus(4))
    CHECK_NOTHROW(machine.run(4, [](Communicator& comm) {
      Communicator half = comm.split(comm.rank() / 2);
      const GpuFloats data(half, count, 1);
      for (int call = 0; call < 20; ++call) half.allreduce(data.all(), data.all());
      half.synchronize();
      data.require_all(1 << 20);
    }));
}

TEST_CASE("the first call of a kind can be captured, though it loads its plan") {
  on_each_machine([](Communicator& comm, const VerifiedSchedule&) {
    const GpuFloats small(comm, count, 1);
    const GpuFloats large(comm, 9 * count, 1);
    const auto own = make_stream();
    Stream stream = stream_of_gpu(comm, own.get());
    comm.use_stream(stream);
    const auto lead = [&](const std::function<void()>& work) {
      run_on_owner(comm, stream == own.get(), work);
    };

    cudaGraph_t graph = nullptr;
    cudaGraphExec_t instance = nullptr;
    lead([&] { ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)); });
    for (const GpuFloats* data : {&small, &large}) comm.allreduce(data->all(), data->all());
    lead([&] { ok(cudaStreamEndCapture(stream, &graph)); });
    lead([&] { ok(cudaGraphInstantiate(&instance, graph, 0)); });
    for (int replay = 0; replay < 2; ++replay) lead([&] { ok(cudaGraphLaunch(instance, stream)); });
    comm.synchronize();
    small.require_all(4);
    large.require_all(4);
    lead([&] {
      ok(cudaGraphExecDestroy(instance));
      ok(cudaGraphDestroy(graph));
    });
  });
}

}  // namespace
}  // namespace tutti::test
