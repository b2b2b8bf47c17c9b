// Tests the host side of the GPU backends: grid sizes, algorithm selection, and the allocation and
// release of GPU memory.
#include <tutti/tests/runtime/cuda/fake_cuda_backends.h>
#include <tutti/tests/runtime/gpu_floats.h>
#include <tutti/tests/support/schedules.h>

#include <cuda_runtime_api.h>

namespace tutti::test {
namespace {

const BackendConfig default_cuda_config{.options = {.backend = Backend::cuda}};

fake_cuda::Grid launched_grid(const VerifiedSchedule& schedule, const fake_cuda::Settings& settings,
                              int count = 1000, const BackendConfig& config = default_cuda_config) {
  fake_cuda::Grid grid;
  on_fake_cuda(config, settings).run(schedule.schedule().ranks, [&](Communicator& comm) {
    comm.load(schedule);
    check_allreduce(comm, count);
    if (comm.rank() == 0) grid = fake_cuda::last_grid();
  });
  return grid;
}

TEST_CASE("blocks shrink until all are resident, and a grid that cannot fit is rejected") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:8");
  const auto threads_with = [&](int threads_per_multiprocessor) {
    const auto resident = [=](int block) { return threads_per_multiprocessor / block; };
    return launched_grid(ring, {.gpus = 1, .resident_blocks = resident}).threads;
  };
  CHECK(threads_with(2048) == 512);
  CHECK(threads_with(512) == 128);
  CHECK(threads_with(128) == 32);
  CHECK(error_of<EnvironmentError>([&] { threads_with(96); }) ==
        Containing("8 ranks share GPU 0, which holds only 6 thread blocks at once"));
}

TEST_CASE("a large call gets as many workers as fit, and a small one only one") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  CHECK(launched_grid(ring, {.gpus = 1}, 100).workers == 1);
  CHECK(launched_grid(ring, {.gpus = 1}, 100'000).workers == 3);
}

TEST_CASE("a schedule with more thread blocks than fit on the GPU runs on those that fit") {
  const VerifiedSchedule wide = built_in("allreduce_allpairs", "full:3", {}, {.instances = 16});
  const fake_cuda::Grid grid = launched_grid(wide, {.gpus = 1}, 100'000);
  CHECK(grid.workers * grid.ranks == 6);
}

TEST_CASE("max_blocks caps the thread blocks of a rank") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  for (const Backend backend : {Backend::cuda, Backend::nccl})
    for (const int blocks : {1, 4})
      CHECK(
          launched_grid(ring, {}, 100'000, {.options = {.backend = backend, .max_blocks = blocks}})
              .workers == blocks);
  CHECK(error_of<UsageError>([&] { launched_grid(ring, {}, 1, {.options = {.max_blocks = 0}}); }) ==
        Containing("max_blocks must be 1 to 256, not 0"));
}

TEST_CASE("small calls run under LL, and LL128 runs as Simple") {
  on_fake_cuda(default_cuda_config).run(2, [](Communicator& comm) {
    for (const int count : {1, 4096, 4097}) {
      check_allreduce(comm, count);
      comm.barrier();
      CHECK(fake_cuda::last_grid().is_low_latency == (count <= 4096));
      comm.barrier();
    }
  });
  CHECK(!launched_grid(built_in("allreduce_ring", "full:2", {}, {.protocol = Protocol::ll128}), {})
             .is_low_latency);
}

TEST_CASE("the built-in allreduce depends on the size and on the memory") {
  on_fake_cuda(default_cuda_config).run(8, [](Communicator& comm) {
    constexpr int large = 4 << 20;
    const Memory allocated = comm.allocate(sizeof(float) * large);
    void* unregistered = nullptr;
    REQUIRE(cudaMalloc(&unregistered, allocated.size()) == cudaSuccess);
    const auto choice = [&](void* data, int count) {
      const Output buffer{data, count, DataType::f32};
      return comm.choice(CollectiveKind::allreduce, buffer, buffer).schedule;
    };
    CHECK(choice(unregistered, 4096) == "allreduce_oneshot");
    CHECK(choice(unregistered, 1 << 18) == "allreduce_allpairs");
    CHECK(choice(unregistered, large) == "allreduce_ring");
    CHECK(choice(allocated.address(), large) == "allreduce_allpairs");
    cudaFree(unregistered);
  });
}

TEST_CASE("a repeated call neither allocates nor synchronizes") {
  for (const BackendConfig& config : configs_for(2, is_threads_on_gpus))
    config.run(2, [](Communicator& comm) {
      const GpuFloats data(comm, 500, 0);
      comm.allreduce(data.all(), data.all());
      comm.barrier();
      std::map<std::string, int> before = fake_cuda::call_counts();
      comm.barrier();
      comm.allreduce(data.all(), data.all());
      std::map<std::string, int> after = fake_cuda::call_counts();
      comm.barrier();
      for (const char* name : {"cudaMalloc", "cudaMallocAsync", "cudaFree", "cudaMemcpyAsync",
                               "cudaDeviceSynchronize", "cudaStreamQuery", "cudaStreamSynchronize",
                               "cudaEventQuery", "cudaPointerGetAttributes", "cudaStreamWaitEvent"})
        CHECK_MESSAGE(after[name] == before[name], name);
      comm.synchronize();
    });
}

TEST_CASE("plans share one staging pool, and nothing synchronizes the device") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  for (const BackendConfig& config : gpu_configs()) {
    INFO(config.name);
    CHECK_NOTHROW(config.run(2, [&](Communicator& comm) {
      const Memory memory = comm.allocate(40'000);
      const Output data{memory.address(), 10'000, DataType::u32};
      comm.barrier();
      const int allocations = fake_cuda::call_counts()["cudaMalloc"];
      Communicator whole = comm.split(0);
      const int with_second_pool = fake_cuda::call_counts()["cudaMalloc"];
      for (int load = 0; load < 3; ++load) {
        whole.run(whole.load(ring), data, data);
        whole.broadcast(data, load % 2);
      }
      whole.synchronize();
      whole.barrier();
      std::map<std::string, int> calls = fake_cuda::call_counts();
      require(with_second_pool > allocations && calls["cudaMalloc"] == with_second_pool,
              "a plan has allocated");
      require(calls["cudaDeviceSynchronize"] + calls["cudaFree"] == 0,
              "the device was synchronized");
      whole.barrier();
    }));
  }
}

TEST_CASE(
    "a schedule that overflows the staging pool is rejected, and the communicator stays usable") {
  const VerifiedSchedule wide = built_in("allreduce_ring", "full:6", {}, {.instances = 1024});
  for (const Backend backend : {Backend::cpu, Backend::cuda, Backend::nccl})
    on_fake_cuda({.options = {.backend = backend, .staging_bytes = 64 << 10}})
        .run(6, [&](Communicator& comm) {
          // All threads catch the same exception object. ThreadSanitizer cannot see its reference
          // count, and would report its destruction as a race with another thread's read. So each
          // thread stays in the handler until a barrier has ordered the reads.
          try {
            comm.load(wide);
            FAIL_CHECK("nothing was thrown");
          } catch (const UsageError& error) {
            CHECK(error.what() == Containing("bytes of staging on a rank, but the pool has 65536"));
            check_allreduce(comm, 20'000);
            comm.barrier();
          }
        });
}

TEST_CASE("a plan that is dropped is freed at the next load") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  for (const BackendConfig& config : gpu_configs()) {
    INFO(config.name);
    CHECK_NOTHROW(config.run(2, [&](Communicator& comm) {
      std::vector<int> counts;
      for (int load = 0; load < 6; ++load) {
        comm.load(ring);
        check_allreduce(comm);
        comm.barrier();
        counts.push_back(fake_cuda::live_allocations());
        comm.barrier();
      }
      require(counts[5] == counts[2], "the allocations grow");
    }));
  }
}

TEST_CASE("every rank keeps its GPU across a split") {
  for (const BackendConfig& config : gpu_configs()) {
    INFO(config.name);
    CHECK_NOTHROW(config.run(4, [&](Communicator& comm) {
      std::array<int, 2> gpus{};
      cudaGetDevice(gpus.data());
      Communicator half = comm.split(comm.rank() % 2, -comm.rank());
      cudaGetDevice(&gpus[1]);
      // On two hosts, the even ranks are all on the first.
      const bool joins_one_host = config.name == "gpu-hosts" && comm.rank() % 2 == 0;
      require(
          gpus[0] == gpus[1] && half.backend() == (joins_one_host ? Backend::cuda : comm.backend()),
          "the rank has moved");
      check_allreduce(half);
      comm.barrier();
      check_allreduce(comm);
    }));
  }
}

TEST_CASE("processes from any launcher open each other's memory") {
  const BackendConfig joined{.options = {.backend = Backend::cuda, .gpus = {3, 5}},
                             .launcher = allgather_launcher.run};
  CHECK_NOTHROW(on_fake_cuda(joined).run(3, [](Communicator& comm) {
    require(
        comm.backend() == Backend::cuda && fake_cuda::call_counts()["cudaIpcOpenMemHandle"] == 6,
        "not by IPC");
    comm.barrier();
    check_allreduce(comm);
  }));
}

/// Replays a CUDA graph of one long broadcast and 31 short ones. Fake CUDA's LL flags wrap after 32
/// iterations, so each long broadcast has the same flag as the one before it. The short ones
/// overwrite only the first packet. Unless the kernel overwrites the other packets too, they look
/// valid for the next long broadcast.
void replay_across_flag_cycles(Communicator& comm) {
  constexpr int count = 64;
  constexpr int cycle = 32;
  const GpuFloats data(comm, count, 0);
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  const std::shared_ptr<CUstream_st> stream_owner(stream, cudaStreamDestroy);
  comm.use_stream(stream);

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
  comm.broadcast(data.all(), 0);
  for (int call = 1; call < cycle; ++call) comm.broadcast(data.first(1), 0);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiate(&instance, graph, 0);
  cudaGraphDestroy(graph);
  const std::shared_ptr<CUgraphExec_st> instance_owner(instance, cudaGraphExecDestroy);

  for (const float value : {1.0F, 2.0F, 3.0F}) {
    if (comm.rank() == 0) data.fill(value);
    comm.barrier();
    cudaGraphLaunch(instance, stream);
    comm.synchronize();
    data.require_all(value);
  }
}

TEST_CASE("LL flags wrap correctly when long and short messages are mixed") {
  const BackendConfig config{
      .options = {.backend = Backend::cuda, .max_blocks = 1, .staging_bytes = 64 << 10}};
  CHECK_NOTHROW(on_fake_cuda(config, {.tears_packets = true}).run(2, replay_across_flag_cycles));
}

}  // namespace
}  // namespace tutti::test
