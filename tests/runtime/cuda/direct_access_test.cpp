// Which GPU memory peers access directly, and how processes map and unmap it.
#include <tutti/tests/runtime/cuda/fake_cuda_backends.h>
#include <tutti/tests/runtime/gpu_floats.h>
#include <tutti/tests/support/schedules.h>

#include <cuda_runtime_api.h>

#include <thread>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

constexpr int count = 10'000;
constexpr std::size_t block_bytes = 2 << 20;

const Machine threads{"threads", {.backend = Backend::cuda}};
const Machine processes{"processes", {.backend = Backend::cuda}, Communicator::processes};

std::vector<Machine> threads_and_processes() {
  // ThreadSanitizer would take what is ordered by way of another process for a race.
  return sees_races ? std::vector{threads} : std::vector{threads, processes};
}

std::shared_ptr<std::byte> cuda_malloc(std::size_t bytes = block_bytes) {
  void* memory = nullptr;
  require(cudaMalloc(&memory, bytes) == cudaSuccess, "cudaMalloc");
  return {static_cast<std::byte*>(memory), cudaFree};
}

/// Sums ones there, and returns whether the kernel has accessed a peer's buffer.
bool sums_directly(Communicator& comm, std::byte* data, int elements = count) {
  std::vector<float> values(elements, 1);
  const std::size_t bytes = sizeof(float) * elements;
  cudaMemcpyAsync(data, values.data(), bytes, cudaMemcpyDefault);
  comm.allreduce({data, elements, DataType::f32}, {data, elements, DataType::f32});
  comm.synchronize();
  cudaMemcpyAsync(values.data(), data, bytes, cudaMemcpyDefault);
  require(values == std::vector<float>(elements, static_cast<float>(comm.ranks())), "the sum");
  comm.barrier();
  const bool is_direct = fake_cuda::last_grid().direct_operands > 0;
  comm.barrier();
  return is_direct;
}

TEST_CASE("peers access allocated and registered memory directly, and other memory is staged") {
  for (const Machine& machine : threads_and_processes()) {
    INFO(machine.name);
    CHECK_NOTHROW(on_stand_in(machine).run(3, [](Communicator& comm) {
      const Memory allocated = comm.allocate(sizeof(float) * count);
      const auto own = cuda_malloc();
      std::byte* inner = own.get() + 4096 * comm.rank();
      require(sums_directly(comm, allocated.address()), "allocated memory is staged");
      require(!sums_directly(comm, inner), "ordinary memory is accessed");
      require(!sums_directly(comm, comm.rank() == 1 ? inner : allocated.address()),
              "one rank's ordinary memory is accessed");
      {
        const Memory registered = comm.register_memory(inner, sizeof(float) * count + 64);
        comm.barrier();
        require(sums_directly(comm, inner + 64), "registered memory is staged");
        require(!sums_directly(comm, inner + 128), "memory past the registration is accessed");
      }
      require(!sums_directly(comm, inner), "the registration has not ended");
    }));
  }
}

TEST_CASE("ranks on one GPU access any memory directly, unless zero_copy is off") {
  for (const bool zero_copy : {true, false})
    on_stand_in({.options = {.backend = Backend::cuda, .zero_copy = zero_copy}}, {.gpus = 1})
        .run(2, [&](Communicator& comm) {
          CHECK(sums_directly(comm, cuda_malloc().get()) == zero_copy);
        });
}

TEST_CASE("one rank's ordinary memory makes all run the schedule for ordinary memory") {
  constexpr int large = (1 << 20) + 3;
  for (const Machine& machine : threads_and_processes()) {
    INFO(machine.name);
    CHECK_NOTHROW(on_stand_in(machine, {.warps = 1}).run(3, [](Communicator& comm) {
      const Memory allocated = comm.allocate(sizeof(float) * large);
      const auto own = cuda_malloc(allocated.size());
      require(!sums_directly(comm, comm.rank() == 2 ? own.get() : allocated.address(), large),
              "direct");
      require(sums_directly(comm, allocated.address(), large), "staged");
    }));
  }
}

TEST_CASE("memory that peers cannot access is not registered, and that does no harm") {
  on_stand_in(threads).run(2, [](Communicator& comm) {
    const auto refusal = [&](void* data, std::size_t bytes) {
      return error_of<UsageError>([&] { std::ignore = comm.register_memory(data, bytes); });
    };
    const auto own = cuda_malloc();
    std::vector<float> host(8);
    void* pooled = nullptr;
    cudaMallocAsync(&pooled, 64, nullptr);
    CHECK(refusal(host.data(), 32) == Containing("not within one allocation from cudaMalloc"));
    CHECK(refusal(pooled, 64) == Containing("not within one allocation from cudaMalloc"));
    CHECK(refusal(own.get() + 8, block_bytes) == Containing("not within one allocation"));
    CHECK(refusal(nullptr, 8) == Containing("cannot register a null pointer"));
    const Memory registered = comm.register_memory(own.get() + 64, 64);
    CHECK(refusal(own.get(), 65) ==
          Containing("they overlap memory that is allocated or registered"));
    cudaFreeAsync(pooled, nullptr);
    sum_ones(comm);
  });
}

TEST_CASE("processes free what they have released, and stage what does not fit their table") {
  if (sees_races) return [] { MESSAGE("SKIPPED: it needs processes"); }();
  CHECK_NOTHROW(on_stand_in(processes).run(2, [](Communicator& comm) {
    sum_ones(comm, count);
    comm.barrier();
    const int usual = fake_cuda::allocations();
    comm.barrier();

    std::vector<Memory> many;
    comm.barrier();
    while (many.size() < 257) many.push_back(comm.allocate(sizeof(float) * count));
    comm.barrier();
    require(sums_directly(comm, many[255].address()), "the last region is staged");
    require(!sums_directly(comm, many[256].address()), "one too many is accessed");
    const auto own = cuda_malloc();
    require_in(error_of<UsageError>([&] { std::ignore = comm.register_memory(own.get(), 8); }),
               "at most 256 regions");
    many.clear();
    for (int turn = 0; turn < 300; ++turn) std::ignore = comm.register_memory(own.get(), 8);
    comm.barrier();
    require(fake_cuda::allocations() == usual + 2, "a barrier has not freed all");
    comm.barrier();
  }));
}

TEST_CASE("released memory is freed with no further call, whichever communicator has used it") {
  if (sees_races) return [] { MESSAGE("SKIPPED: it needs processes"); }();
  CHECK_NOTHROW(on_stand_in(processes).run(2, [](Communicator& world) {
    Communicator part = world.split(0);
    const GpuFloats kept(world, count, 1);
    part.broadcast(kept.all(), 0);
    world.barrier();
    const int usual = fake_cuda::allocations();
    world.barrier();
    for (int turn = 0; turn < 5; ++turn)
      part.broadcast((world.rank() == 0 ? GpuFloats(world, count, 1) : kept).all(), 0);
    for (int naps = 0; fake_cuda::allocations() > usual && world.rank() == 0; ++naps) {
      require(naps < 20'000, "released memory piles up");
      std::this_thread::sleep_for(1ms);
    }
    part.synchronize();
    world.barrier();
  }));
}

// Rank 1 has rank 0's entry and waits for rank 2, and its host is not watching.
TEST_CASE("no process touches the buffers of a rank whose call has failed") {
  if (sees_races) return [] { MESSAGE("SKIPPED: it needs processes"); }();
  CHECK_NOTHROW(on_stand_in(processes).run(3, [](Communicator& comm) {
    const GpuFloats data(comm, count, 1);
    comm.allreduce(data.all(), data.all());
    comm.synchronize();
    comm.barrier();
    if (comm.rank() == 2)
      cudaLaunchHostFunc(nullptr, [](void*) { std::this_thread::sleep_for(500ms); }, nullptr);
    comm.allreduce(data.all(), data.all());
    comm.barrier();
    if (comm.rank() == 0) {
      std::this_thread::sleep_for(100ms);
      require_in(error_of<UsageError>([&] { comm.allreduce(data.all(), data.first(1)); }),
                 "rank 0: ");
      data.fill(7);
    }
    std::this_thread::sleep_for(1s);
    if (comm.rank() == 0) data.require_all(7);
  }));
}

}  // namespace
}  // namespace tutti::test
