// Tests calls on the caller's CUDA streams and in CUDA graphs, on fake CUDA and on real GPUs.
#include <tutti/tests/runtime/gpu_floats.h>
#include <tutti/tests/runtime/gpu_streams.h>
#include <tutti/tests/support/schedules.h>

#include <cuda_runtime_api.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <thread>

namespace tutti::test {
namespace {

constexpr int element_count = 1001;

/// Returns the stream of the lowest rank that shares this rank's process and GPU.
Stream stream_of_gpu(Communicator& comm, Stream own) {
  struct RankStream {
    pid_t process = ::getpid();
    int gpu = 0;
    Stream stream = nullptr;
  } self{.stream = own};
  check_cuda(cudaGetDevice(&self.gpu));
  const std::vector<RankStream> all = comm.exchange(self);
  const auto shares_gpu = [&](const RankStream& other) {
    return other.process == self.process && other.gpu == self.gpu;
  };
  return std::ranges::find_if(all, shares_gpu)->stream;
}

/// Runs `work` between two barriers, and only if `is_owner`, which tells that this rank created the
/// stream that it uses. Without the barriers, the CUDA graph calls in `work` could invalidate
/// another rank's capture, or wait for that rank's kernel.
void run_on_owner(Communicator& comm, bool is_owner, const std::function<void()>& work) {
  comm.barrier();
  if (is_owner) work();
  comm.barrier();
}

void run_on_gpu_configs(const std::function<void(Communicator&, const VerifiedSchedule&)>& body) {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  for (const BackendConfig& config : configs_for(2, is_on_gpus)) {
    INFO(config.name);
    CHECK_NOTHROW(config.run(2, [&](Communicator& comm) { body(comm, config.adapt(ring)); }));
  }
}

TEST_CASE("a call returns while its stream is busy, and runs in stream order") {
  run_on_gpu_configs([](Communicator& comm, const VerifiedSchedule& ring) {
    const Plan plan = comm.load(ring);
    const GpuFloats before(comm, element_count, 3);
    const GpuFloats data(comm, element_count, -1);
    const GpuFloats after(comm, element_count, -1);
    const auto stream = make_stream();
    const auto copy = [&](const GpuFloats& from, const GpuFloats& to) {
      check_cuda(cudaMemcpyAsync(to.all().data, from.all().data, element_count * sizeof(float),
                                 cudaMemcpyDeviceToDevice, stream.get()));
    };
    comm.use_stream(stream.get());
    comm.barrier();
    {
      std::optional<StreamBlocker> blocker;
      if (comm.rank() == 1) blocker.emplace(stream.get());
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
  run_on_gpu_configs([](Communicator& comm, const VerifiedSchedule& ring) {
    const Plan plan = comm.load(ring);
    const GpuFloats data(comm, element_count, static_cast<float>(comm.rank() + 1));
    const std::array streams{make_stream(), make_stream()};
    comm.barrier();
    {
      const StreamBlocker blocker(streams[0].get());
      for (const int index : {0, 1}) {
        comm.use_stream(streams[index].get());
        comm.run(plan, data.all(), data.all(), {.op = index == 0 ? Op::max : Op::sum});
      }
      comm.barrier();
    }
    comm.synchronize();
    data.require_all(4);
  });
}

TEST_CASE("a graph replays its calls between eager calls, even after their plan is dropped") {
  run_on_gpu_configs([](Communicator& comm, const VerifiedSchedule& ring) {
    const GpuFloats data(comm, element_count, 1);
    const auto own = make_stream();
    Stream stream = stream_of_gpu(comm, own.get());
    const bool is_owner = stream == own.get();
    comm.use_stream(stream);
    comm.load(ring);
    const auto sum = [&] { comm.allreduce(data.all(), data.all()); };
    const auto on_owner = [&](const std::function<void()>& work) {
      run_on_owner(comm, is_owner, work);
    };

    cudaGraph_t graph = nullptr;
    cudaGraphExec_t instance = nullptr;
    on_owner([&] { check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)); });
    sum();
    sum();
    on_owner([&] { check_cuda(cudaStreamEndCapture(stream, &graph)); });
    on_owner([&] { check_cuda(cudaGraphInstantiate(&instance, graph, 0)); });
    data.require_all(1);
    for (int replay = 0; replay < 4; ++replay) {
      on_owner([&] { check_cuda(cudaGraphLaunch(instance, stream)); });
      sum();
      comm.synchronize();
      if (replay > 0) comm.load(ring);
    }
    data.require_all(4096);
    on_owner([&] {
      check_cuda(cudaGraphExecDestroy(instance));
      check_cuda(cudaGraphDestroy(graph));
    });
  });
}

TEST_CASE("a call times out if a peer is late, and the GPU still works") {
  const auto is_cuda_processes = [](const BackendConfig& config) {
    return config.forks && config.options.backend == Backend::cuda;
  };
  for (BackendConfig config : configs_for(2, is_cuda_processes)) {
    config.options.timeout = std::chrono::seconds(3);
    const TemporaryFolder folder;
    error_of<EnvironmentError>([&] {
      config.run(2, [&](Communicator& comm) {
        check_allreduce(comm, element_count);
        const GpuFloats data(comm, element_count, 1);
        if (comm.rank() == 1) return std::this_thread::sleep_for(std::chrono::seconds(4));
        const std::string error =
            error_of<EnvironmentError>([&] { check_allreduce(comm, element_count); });
        data.require_all(1);
        folder.write("error", error);
      });
    });
    CHECK(folder.read("error") == Containing("timed out after 3 s: rank 0, block 0"));
  }
}

TEST_CASE("split communicators that share GPUs run concurrently") {
  for (const BackendConfig& config : configs_for(4, is_threads_on_gpus))
    CHECK_NOTHROW(config.run(4, [](Communicator& comm) {
      Communicator half = comm.split(comm.rank() / 2);
      const GpuFloats data(half, element_count, 1);
      for (int call = 0; call < 20; ++call) half.allreduce(data.all(), data.all());
      half.synchronize();
      data.require_all(1 << 20);
    }));
}

TEST_CASE("the first call of a kind can be captured, though it loads its plan") {
  run_on_gpu_configs([](Communicator& comm, const VerifiedSchedule&) {
    const GpuFloats small(comm, element_count, 1);
    const GpuFloats large(comm, 9 * element_count, 1);
    const auto own = make_stream();
    Stream stream = stream_of_gpu(comm, own.get());
    comm.use_stream(stream);
    const auto on_owner = [&](const std::function<void()>& work) {
      run_on_owner(comm, stream == own.get(), work);
    };

    cudaGraph_t graph = nullptr;
    cudaGraphExec_t instance = nullptr;
    on_owner([&] { check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)); });
    for (const GpuFloats* data : {&small, &large}) comm.allreduce(data->all(), data->all());
    on_owner([&] { check_cuda(cudaStreamEndCapture(stream, &graph)); });
    on_owner([&] { check_cuda(cudaGraphInstantiate(&instance, graph, 0)); });
    for (int replay = 0; replay < 2; ++replay)
      on_owner([&] { check_cuda(cudaGraphLaunch(instance, stream)); });
    comm.synchronize();
    small.require_all(4);
    large.require_all(4);
    on_owner([&] {
      check_cuda(cudaGraphExecDestroy(instance));
      check_cuda(cudaGraphDestroy(graph));
    });
  });
}

}  // namespace
}  // namespace tutti::test
