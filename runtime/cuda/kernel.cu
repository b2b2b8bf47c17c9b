// The Block policy of a real GPU. All the logic is in the headers.
#include <tutti/runtime/cuda/kernel.h>
#include <tutti/runtime/cuda/round_kernel.h>

namespace tutti::cuda {
namespace {

struct DeviceBlock {
  static constexpr int flag_bits = 32;
  static constexpr unsigned spins_per_check = 1024;  // the alarm is across the bus

  __device__ int index() const { return blockIdx.x; }
  __device__ int lane() const { return threadIdx.x; }
  __device__ int lanes() const { return blockDim.x; }
  __device__ bool all(bool vote) { return __syncthreads_and(vote) != 0; }

  __device__ Desk& desk() {
    alignas(Desk) __shared__ std::byte bytes[sizeof(Desk)];
    return *reinterpret_cast<Desk*>(bytes);
  }

  // In PTX, since cuda::atomic_ref asks at each access whether the word is in local memory.
  __device__ Word load_acquire(Word& word, Scope scope) {
    Word value;
    if (scope == Scope::gpu)
      asm volatile("ld.acquire.gpu.b64 %0, [%1];" : "=l"(value) : "l"(&word) : "memory");
    else
      asm volatile("ld.acquire.sys.b64 %0, [%1];" : "=l"(value) : "l"(&word) : "memory");
    return value;
  }
  __device__ void store_release(Word& word, Word value, Scope scope) {
    if (scope == Scope::gpu)
      asm volatile("st.release.gpu.b64 [%0], %1;" : : "l"(&word), "l"(value) : "memory");
    else
      asm volatile("st.release.sys.b64 [%0], %1;" : : "l"(&word), "l"(value) : "memory");
  }
  __device__ Word load_relaxed(Word& word) {
    Word value;
    asm volatile("ld.relaxed.sys.b64 %0, [%1];" : "=l"(value) : "l"(&word) : "memory");
    return value;
  }
  __device__ void store_relaxed(Word& word, Word value) {
    asm volatile("st.relaxed.sys.b64 [%0], %1;" : : "l"(&word), "l"(value) : "memory");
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
