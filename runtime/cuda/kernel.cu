// The Block policy of a real GPU. All the logic is in the headers.
#include <tutti/runtime/cuda/kernel.h>
#include <tutti/runtime/cuda/round_kernel.h>

#include <cuda/atomic>

namespace tutti::cuda {
namespace {

using OnGpu = ::cuda::atomic_ref<Word, ::cuda::thread_scope_device>;
using OnSystem = ::cuda::atomic_ref<Word, ::cuda::thread_scope_system>;
using ::cuda::memory_order_acquire;
using ::cuda::memory_order_relaxed;
using ::cuda::memory_order_release;

struct DeviceBlock {
  static constexpr int flag_bits = 32;

  __device__ int index() const { return blockIdx.x; }
  __device__ int lane() const { return threadIdx.x; }
  __device__ int lanes() const { return blockDim.x; }
  __device__ bool all(bool vote) { return __syncthreads_and(vote) != 0; }

  __device__ Desk& desk() {
    alignas(Desk) __shared__ std::byte bytes[sizeof(Desk)];
    return *reinterpret_cast<Desk*>(bytes);
  }

  __device__ Word load_acquire(Word& word, Scope scope) {
    return scope == Scope::gpu ? OnGpu(word).load(memory_order_acquire)
                               : OnSystem(word).load(memory_order_acquire);
  }
  __device__ void store_release(Word& word, Word value, Scope scope) {
    if (scope == Scope::gpu)
      OnGpu(word).store(value, memory_order_release);
    else
      OnSystem(word).store(value, memory_order_release);
  }
  __device__ Word load_relaxed(Word& word) { return OnSystem(word).load(memory_order_relaxed); }
  __device__ void store_relaxed(Word& word, Word value) {
    OnSystem(word).store(value, memory_order_relaxed);
  }

  __device__ Line load_line(Line& line) {
    Line value;
    asm volatile("ld.relaxed.sys.v2.u64 {%0, %1}, [%2];"
                 : "=l"(value.first), "=l"(value.second)
                 : "l"(&line)
                 : "memory");
    return value;
  }
  __device__ void store_line(Line& line, Line value) {
    asm volatile("st.relaxed.sys.v2.u64 [%0], {%1, %2};"
                 :
                 : "l"(&line), "l"(value.first), "l"(value.second)
                 : "memory");
  }

  __device__ std::uint64_t nanoseconds() {
    std::uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
  }
  __device__ void relax() {}
};

__global__ void __launch_bounds__(most_lanes, 1)
    simple_kernel(const __grid_constant__ Launch launch) {
  DeviceBlock block;
  interpret<Simple>(launch, block);
}

__global__ void __launch_bounds__(most_lanes, 1)
    low_latency_kernel(const __grid_constant__ Launch launch) {
  DeviceBlock block;
  interpret<LowLatency>(launch, block);
}

__global__ void probe_kernel(const __grid_constant__ Launch launch) {
  DeviceBlock block;
  probe(launch, block);
}

__global__ void __launch_bounds__(most_lanes, 1)
    round_kernel(const __grid_constant__ RoundLaunch launch) {
  DeviceBlock block;
  run_round(launch, block);
}

}  // namespace

const void* kernel_address(Kernel kernel) {
  if (kernel == Kernel::round) return reinterpret_cast<const void*>(round_kernel);
  if (kernel == Kernel::probe) return reinterpret_cast<const void*>(probe_kernel);
  return reinterpret_cast<const void*>(kernel == Kernel::simple ? simple_kernel
                                                                : low_latency_kernel);
}

}  // namespace tutti::cuda
