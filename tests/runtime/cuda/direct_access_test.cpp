// Tests which GPU memory peers access directly (zero copy), and how processes map and unmap it.
#include <tutti/tests/runtime/cuda/fake_cuda_backends.h>
#include <tutti/tests/runtime/gpu_floats.h>
#include <tutti/tests/support/schedules.h>

#include <cuda_runtime_api.h>

#include <thread>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

constexpr int element_count = 10'000;
constexpr std::size_t cuda_block_bytes = 2 << 20;

const BackendConfig cuda_threads{"threads", {.backend = Backend::cuda}};
const BackendConfig cuda_processes{
    "processes", {.backend = Backend::cuda}, Communicator::processes};

std::vector<BackendConfig> threads_and_processes() {
  // ThreadSanitizer cannot see synchronization that passes through another process, so with ranks
  // that are processes it would report false races.
  return has_thread_sanitizer ? std::vector{cuda_threads}
                              : std::vector{cuda_threads, cuda_processes};
}

std::shared_ptr<std::byte> cuda_malloc(std::size_t bytes = cuda_block_bytes) {
  void* memory = nullptr;
  require(cudaMalloc(&memory, bytes) == cudaSuccess, "cudaMalloc");
  return {static_cast<std::byte*>(memory), cudaFree};
}

/// Runs an allreduce on `data`, and throws if the sum is wrong. Returns whether the kernel accessed
/// a peer's buffer directly.
bool sums_directly(Communicator& comm, std::byte* data, int elements = element_count) {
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
  for (const BackendConfig& config : threads_and_processes()) {
    INFO(config.name);
    CHECK_NOTHROW(on_fake_cuda(config).run(3, [](Communicator& comm) {
      const Memory allocated = comm.allocate(sizeof(float) * element_count);
      const auto own = cuda_malloc();
      std::byte* inner = own.get() + 4096 * comm.rank();
      require(sums_directly(comm, allocated.address()), "allocated memory is staged");
      require(!sums_directly(comm, inner), "unregistered memory is accessed");
      require(!sums_directly(comm, comm.rank() == 1 ? inner : allocated.address()),
              "one rank's unregistered memory is accessed");
      {
        const Memory registered = comm.register_memory(inner, sizeof(float) * element_count + 64);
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
    on_fake_cuda({.options = {.backend = Backend::cuda, .zero_copy = zero_copy}}, {.gpus = 1})
        .run(2, [&](Communicator& comm) {
          CHECK(sums_directly(comm, cuda_malloc().get()) == zero_copy);
        });
}

TEST_CASE(
    "if one rank passes unregistered memory, all ranks run the schedule for unregistered memory") {
  constexpr int large = (1 << 20) + 3;
  for (const BackendConfig& config : threads_and_processes()) {
    INFO(config.name);
    CHECK_NOTHROW(on_fake_cuda(config, {.warps = 1}).run(3, [](Communicator& comm) {
      const Memory allocated = comm.allocate(sizeof(float) * large);
      const auto own = cuda_malloc(allocated.size());
      require(!sums_directly(comm, comm.rank() == 2 ? own.get() : allocated.address(), large),
              "the call must be staged");
      require(sums_directly(comm, allocated.address(), large), "the call must be direct");
    }));
  }
}

TEST_CASE("registering memory that peers cannot access fails, and the communicator stays usable") {
  on_fake_cuda(cuda_threads).run(2, [](Communicator& comm) {
    const auto usage_error = [&](void* data, std::size_t bytes) {
      return error_of<UsageError>([&] { std::ignore = comm.register_memory(data, bytes); });
    };
    const auto own = cuda_malloc();
    std::vector<float> host(8);
    void* pooled = nullptr;
    cudaMallocAsync(&pooled, 64, nullptr);
    CHECK(usage_error(host.data(), 32) == Containing("not within one allocation from cudaMalloc"));
    CHECK(usage_error(pooled, 64) == Containing("not within one allocation from cudaMalloc"));
    CHECK(usage_error(own.get() + 8, cuda_block_bytes) == Containing("not within one allocation"));
    CHECK(usage_error(nullptr, 8) == Containing("cannot register a null pointer"));
    const Memory registered = comm.register_memory(own.get() + 64, 64);
    CHECK(usage_error(own.get(), 65) ==
          Containing("they overlap memory that is allocated or registered"));
    cudaFreeAsync(pooled, nullptr);
    check_allreduce(comm);
  });
}

TEST_CASE("processes free released memory, and stage regions that do not fit the region table") {
  if (has_thread_sanitizer) return [] { MESSAGE("SKIPPED: it needs processes"); }();
  CHECK_NOTHROW(on_fake_cuda(cuda_processes).run(2, [](Communicator& comm) {
    check_allreduce(comm, element_count);
    comm.barrier();
    const int baseline = fake_cuda::live_allocations();
    comm.barrier();

    std::vector<Memory> many;
    comm.barrier();
    while (many.size() < 257) many.push_back(comm.allocate(sizeof(float) * element_count));
    comm.barrier();
    require(sums_directly(comm, many[255].address()), "the last region is staged");
    require(!sums_directly(comm, many[256].address()), "one too many is accessed");
    const auto own = cuda_malloc();
    require_contains(
        error_of<UsageError>([&] { std::ignore = comm.register_memory(own.get(), 8); }),
        "at most 256 regions");
    many.clear();
    for (int round = 0; round < 300; ++round) std::ignore = comm.register_memory(own.get(), 8);
    comm.barrier();
    require(fake_cuda::live_allocations() == baseline + 2, "a barrier has not freed all");
    comm.barrier();
  }));
}

TEST_CASE("released memory is freed with no further call, whichever communicator has used it") {
  if (has_thread_sanitizer) return [] { MESSAGE("SKIPPED: it needs processes"); }();
  CHECK_NOTHROW(on_fake_cuda(cuda_processes).run(2, [](Communicator& world) {
    Communicator part = world.split(0);
    const GpuFloats kept(world, element_count, 1);
    part.broadcast(kept.all(), 0);
    world.barrier();
    const int baseline = fake_cuda::live_allocations();
    world.barrier();
    for (int round = 0; round < 5; ++round)
      part.broadcast((world.rank() == 0 ? GpuFloats(world, element_count, 1) : kept).all(), 0);
    for (int waits = 0; fake_cuda::live_allocations() > baseline && world.rank() == 0; ++waits) {
      require(waits < 20'000, "released memory piles up");
      std::this_thread::sleep_for(1ms);
    }
    part.synchronize();
    world.barrier();
  }));
}

// Rank 2's stream is delayed. So when rank 0 fails, rank 1's kernel has already received rank 0's
// buffer addresses at the entry barrier, and still waits for rank 2. Rank 1's host thread is
// asleep, and cannot stop that kernel. Rank 0 then refills its buffer, and checks later that no
// peer has overwritten it.
TEST_CASE("no process touches the buffers of a rank whose call has failed") {
  if (has_thread_sanitizer) return [] { MESSAGE("SKIPPED: it needs processes"); }();
  CHECK_NOTHROW(on_fake_cuda(cuda_processes).run(3, [](Communicator& comm) {
    const GpuFloats data(comm, element_count, 1);
    comm.allreduce(data.all(), data.all());
    comm.synchronize();
    comm.barrier();
    if (comm.rank() == 2)
      cudaLaunchHostFunc(nullptr, [](void*) { std::this_thread::sleep_for(500ms); }, nullptr);
    comm.allreduce(data.all(), data.all());
    comm.barrier();
    if (comm.rank() == 0) {
      std::this_thread::sleep_for(100ms);
      require_contains(error_of<UsageError>([&] { comm.allreduce(data.all(), data.first(1)); }),
                       "rank 0: ");
      data.fill(7);
    }
    std::this_thread::sleep_for(1s);
    if (comm.rank() == 0) data.require_all(7);
  }));
}

}  // namespace
}  // namespace tutti::test
