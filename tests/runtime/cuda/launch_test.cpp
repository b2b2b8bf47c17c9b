// How the host sizes, places and frees what it launches.
#include <tutti/tests/runtime/cuda/stand_in_machines.h>
#include <tutti/tests/runtime/gpu_floats.h>
#include <tutti/tests/support/schedules.h>

#include <cuda_runtime_api.h>

namespace tutti::test {
namespace {

const Machine threads{.options = {.backend = Backend::cuda}};

stand_in::Grid grid_of(const VerifiedSchedule& schedule, const stand_in::Settings& settings,
                       int count = 1000) {
  stand_in::Grid grid;
  on_stand_in(threads, settings).run(schedule.schedule().ranks, [&](Communicator& comm) {
    comm.load(schedule);
    sum_ones(comm, count);
    if (comm.rank() == 0) grid = stand_in::last_grid();
  });
  return grid;
}

TEST_CASE("blocks shrink until all are resident, and a grid that cannot be is refused") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:8");
  const auto lanes_with = [&](int lanes_a_multiprocessor) {
    const auto resident = [=](int lanes) { return lanes_a_multiprocessor / lanes; };
    return grid_of(ring, {.gpus = 1, .resident_blocks = resident}).lanes;
  };
  CHECK(lanes_with(2048) == 512);
  CHECK(lanes_with(512) == 128);
  CHECK(lanes_with(128) == 32);
  CHECK(error_of<EnvironmentError>([&] { lanes_with(96); }) ==
        Containing("the schedule has 8 thread blocks on GPU 0, which holds only 6 at once"));
}

TEST_CASE("a large call gets as many stripes as fit, and a small one only one") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  CHECK(grid_of(ring, {.gpus = 1}, 100).blocks == 2);
  CHECK(grid_of(ring, {.gpus = 1}, 100'000).blocks == 6);
}

TEST_CASE("small calls run under LL, and LL128 runs as Simple") {
  on_stand_in(threads).run(2, [](Communicator& comm) {
    for (const int count : {1, 16'384, 16'385}) {
      sum_ones(comm, count);
      comm.barrier();
      CHECK(stand_in::last_grid().is_low_latency == (count <= 16'384));
      comm.barrier();
    }
  });
  CHECK(!grid_of(built_in("allreduce_ring", "full:2", {}, {.protocol = Protocol::ll128}), {})
             .is_low_latency);
}

TEST_CASE("between GPUs, only the communicator's own memory is written directly") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  CHECK(grid_of(ring, {.gpus = 1}).direct_steps == 2);
  CHECK(grid_of(ring, {.gpus = 2}).direct_steps == 1);
  on_stand_in(threads).run(2, [&](Communicator& comm) {
    void* data = nullptr;
    REQUIRE(cudaMalloc(&data, 400) == cudaSuccess);
    comm.run(comm.load(ring), {data, 100, DataType::i32}, {data, 100, DataType::i32});
    comm.synchronize();
    CHECK(stand_in::last_grid().direct_steps == 0);
    cudaFree(data);
  });
}

TEST_CASE("a call allocates nothing, and waits for nothing") {
  for (const Machine& machine : threads_on_gpus(2))
    machine.run(2, [](Communicator& comm) {
      const GpuFloats data(comm, 500, 0);
      comm.allreduce(data.all(), data.all());
      comm.barrier();
      std::map<std::string, int> before = stand_in::calls();
      comm.barrier();
      comm.allreduce(data.all(), data.all());
      std::map<std::string, int> after = stand_in::calls();
      comm.barrier();
      for (const char* name : {"cudaMalloc", "cudaFree", "cudaMemcpy", "cudaDeviceSynchronize",
                               "cudaStreamQuery", "cudaStreamSynchronize", "cudaEventQuery"})
        CHECK_MESSAGE(after[name] == before[name], name);
      comm.synchronize();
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
        counts.push_back(stand_in::allocations());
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
    sum_ones(comm);
    require(comm.backend() == Backend::cuda && stand_in::calls()["cudaIpcOpenMemHandle"] == 6,
            "not by IPC");
  }));
}

// The stand-in's flags have 6 bits. The long messages are a whole round of them apart, and the
// lines that the short ones leave alone must not pass for new.
TEST_CASE("LL's flags wrap, with long messages among short ones") {
  const VerifiedSchedule chain =
      built_in("broadcast_tree", "full:2", {}, {.protocol = Protocol::ll});
  std::vector<Workload> workloads(200, {.part_count = 1});
  for (const int call : {20, 84, 148}) workloads[call].part_count = 16;
  CHECK(run_seeded(chain, workloads,
                   on_stand_in({.options = {.backend = Backend::cuda, .slice_bytes = 64}},
                               {.tears_lines = true})) == "");
}

}  // namespace
}  // namespace tutti::test
