// How the host sizes, places and frees what it launches.
#include <tutti/tests/runtime/cuda/fake_cuda_backends.h>
#include <tutti/tests/runtime/gpu_floats.h>
#include <tutti/tests/support/schedules.h>

#include <cuda_runtime_api.h>

namespace tutti::test {
namespace {

const Machine threads{.options = {.backend = Backend::cuda}};

fake_cuda::Grid grid_of(const VerifiedSchedule& schedule, const fake_cuda::Settings& settings,
                        int count = 1000, const Machine& machine = threads) {
  fake_cuda::Grid grid;
  on_stand_in(machine, settings).run(schedule.schedule().ranks, [&](Communicator& comm) {
    comm.load(schedule);
    sum_ones(comm, count);
    if (comm.rank() == 0) grid = fake_cuda::last_grid();
  });
  return grid;
}

TEST_CASE("blocks shrink until all are resident, and a grid that cannot be is refused") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:8");
  const auto threads_with = [&](int threads_a_multiprocessor) {
    const auto resident = [=](int block) { return threads_a_multiprocessor / block; };
    return grid_of(ring, {.gpus = 1, .resident_blocks = resident}).threads;
  };
  CHECK(threads_with(2048) == 512);
  CHECK(threads_with(512) == 128);
  CHECK(threads_with(128) == 32);
  CHECK(error_of<EnvironmentError>([&] { threads_with(96); }) ==
        Containing("8 ranks share GPU 0, which holds only 6 thread blocks at once"));
}

TEST_CASE("a large call gets as many workers as fit, and a small one only one") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  CHECK(grid_of(ring, {.gpus = 1}, 100).workers == 1);
  CHECK(grid_of(ring, {.gpus = 1}, 100'000).workers == 3);
}

TEST_CASE("a schedule of more thread blocks than the GPU holds runs on those that it has") {
  const VerifiedSchedule wide = built_in("allreduce_allpairs", "full:3", {}, {.instances = 16});
  const fake_cuda::Grid grid = grid_of(wide, {.gpus = 1}, 100'000);
  CHECK(grid.workers * grid.ranks == 6);
}

TEST_CASE("max_blocks caps the thread blocks of a rank") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  for (const Backend backend : {Backend::cuda, Backend::nccl})
    for (const int blocks : {1, 4})
      CHECK(grid_of(ring, {}, 100'000, {.options = {.backend = backend, .max_blocks = blocks}})
                .workers == blocks);
  CHECK(error_of<UsageError>([&] { grid_of(ring, {}, 1, {.options = {.max_blocks = 0}}); }) ==
        Containing("max_blocks must be 1 to 256, not 0"));
}

TEST_CASE("small calls run under LL, and LL128 runs as Simple") {
  on_stand_in(threads).run(2, [](Communicator& comm) {
    for (const int count : {1, 4096, 4097}) {
      sum_ones(comm, count);
      comm.barrier();
      CHECK(fake_cuda::last_grid().is_low_latency == (count <= 4096));
      comm.barrier();
    }
  });
  CHECK(!grid_of(built_in("allreduce_ring", "full:2", {}, {.protocol = Protocol::ll128}), {})
             .is_low_latency);
}

TEST_CASE("the built-in allreduce depends on the size and on the memory") {
  on_stand_in(threads).run(8, [](Communicator& comm) {
    constexpr int large = 4 << 20;
    const Memory allocated = comm.allocate(sizeof(float) * large);
    void* ordinary = nullptr;
    REQUIRE(cudaMalloc(&ordinary, allocated.size()) == cudaSuccess);
    const auto choice = [&](void* data, int count) {
      const Output buffer{data, count, DataType::f32};
      return comm.choice(CollectiveKind::allreduce, buffer, buffer).schedule;
    };
    CHECK(choice(ordinary, 4096) == "allreduce_oneshot");
    CHECK(choice(ordinary, 1 << 18) == "allreduce_allpairs");
    CHECK(choice(ordinary, large) == "allreduce_ring");
    CHECK(choice(allocated.address(), large) == "allreduce_allpairs");
    cudaFree(ordinary);
  });
}

TEST_CASE("a call allocates nothing, and waits for nothing") {
  for (const Machine& machine : threads_on_gpus(2))
    machine.run(2, [](Communicator& comm) {
      const GpuFloats data(comm, 500, 0);
      comm.allreduce(data.all(), data.all());
      comm.barrier();
      std::map<std::string, int> before = fake_cuda::calls();
      comm.barrier();
      comm.allreduce(data.all(), data.all());
      std::map<std::string, int> after = fake_cuda::calls();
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
  for (const Machine& machine : gpu_machines()) {
    INFO(machine.name);
    CHECK_NOTHROW(machine.run(2, [&](Communicator& comm) {
      const Memory memory = comm.allocate(40'000);
      const Output data{memory.address(), 10'000, DataType::u32};
      comm.barrier();
      const int allocations = fake_cuda::calls()["cudaMalloc"];
      Communicator whole = comm.split(0);
      const int with_second_pool = fake_cuda::calls()["cudaMalloc"];
      for (int load = 0; load < 3; ++load) {
        whole.run(whole.load(ring), data, data);
        whole.broadcast(data, load % 2);
      }
      whole.synchronize();
      whole.barrier();
      std::map<std::string, int> calls = fake_cuda::calls();
      require(with_second_pool > allocations && calls["cudaMalloc"] == with_second_pool,
              "a plan has allocated");
      require(calls["cudaDeviceSynchronize"] + calls["cudaFree"] == 0,
              "the device was synchronized");
      whole.barrier();
    }));
  }
}

TEST_CASE("a schedule that needs more staging than the pool has is refused, and does no harm") {
  const VerifiedSchedule wide = built_in("allreduce_ring", "full:6", {}, {.instances = 1024});
  for (const Backend backend : {Backend::cpu, Backend::cuda, Backend::nccl})
    on_stand_in({.options = {.backend = backend, .staging_bytes = 64 << 10}})
        .run(6, [&](Communicator& comm) {
          // The threads share the exception, and ThreadSanitizer cannot see its reference count. So
          // each holds it across calls that they make together.
          try {
            comm.load(wide);
            FAIL_CHECK("nothing was thrown");
          } catch (const UsageError& error) {
            CHECK(error.what() == Containing("bytes of staging on a rank, but the pool has 65536"));
            sum_ones(comm, 20'000);
            comm.barrier();
          }
        });
}

TEST_CASE("a plan that is dropped is freed at the next load") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  for (const Machine& machine : gpu_machines()) {
    INFO(machine.name);
    CHECK_NOTHROW(machine.run(2, [&](Communicator& comm) {
      std::vector<int> counts;
      for (int load = 0; load < 6; ++load) {
        comm.load(ring);
        sum_ones(comm);
        comm.barrier();
        counts.push_back(fake_cuda::allocations());
        comm.barrier();
      }
      require(counts[5] == counts[2], "the allocations grow");
    }));
  }
}

TEST_CASE("each part of a split keeps its GPUs") {
  for (const Machine& machine : gpu_machines()) {
    INFO(machine.name);
    CHECK_NOTHROW(machine.run(4, [](Communicator& comm) {
      std::array<int, 2> gpus{};
      cudaGetDevice(gpus.data());
      Communicator half = comm.split(comm.rank() % 2, -comm.rank());
      cudaGetDevice(&gpus[1]);
      require(gpus[0] == gpus[1] && half.backend() == comm.backend(), "the rank has moved");
      sum_ones(half);
      comm.barrier();
      sum_ones(comm);
    }));
  }
}

TEST_CASE("processes from any launcher open each other's memory") {
  const Machine joined{.options = {.backend = Backend::cuda, .gpus = {3, 5}},
                       .launcher = by_allgather.run};
  CHECK_NOTHROW(on_stand_in(joined).run(3, [](Communicator& comm) {
    require(comm.backend() == Backend::cuda && fake_cuda::calls()["cudaIpcOpenMemHandle"] == 6,
            "not by IPC");
    comm.barrier();
    sum_ones(comm);
  }));
}

// The stand-in's flags count 32 iterations. The long messages are whole cycles apart and have the
// same history, as in a graph, so the packets that the short ones leave alone could pass for new.
TEST_CASE("LL's flags wrap, with long messages among short ones") {
  const Machine machine{
      .options = {.backend = Backend::cuda, .max_blocks = 1, .staging_bytes = 64 << 10}};
  CHECK_NOTHROW(on_stand_in(machine, {.tears_packets = true}).run(2, replay_across_flag_cycles));
}

}  // namespace
}  // namespace tutti::test
