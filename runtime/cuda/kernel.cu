// The Block policy of a real GPU. All the logic is in kernel.h.
#include <tutti/runtime/cuda/kernel.h>

#include <cuda/atomic>

namespace tutti::cuda {
namespace {

struct DeviceBlock {
  // All ranks are on this device, so only the abort word needs the system's scope.
  using Flag = ::cuda::atomic_ref<Word, ::cuda::thread_scope_device>;
  using HostFlag = ::cuda::atomic_ref<Word, ::cuda::thread_scope_system>;

  __device__ int index() const { return blockIdx.x; }
  __device__ int lane() const { return threadIdx.x; }
  __device__ int lanes() const { return blockDim.x; }
  __device__ void barrier() { __syncthreads(); }
  __device__ bool all(bool vote) { return __syncthreads_and(vote) != 0; }
  __device__ Word load_acquire(Word& word) { return Flag(word).load(::cuda::memory_order_acquire); }
  __device__ void store_release(Word& word, Word value) {
    Flag(word).store(value, ::cuda::memory_order_release);
  }
  __device__ bool aborted(Word& word) {
    return HostFlag(word).load(::cuda::memory_order_relaxed) != 0;
  }
  __device__ void abort(Word& word) { HostFlag(word).store(1, ::cuda::memory_order_relaxed); }
  __device__ void relax() {}

  __device__ std::uint64_t nanoseconds() {
    std::uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
  }
};

__global__ void __launch_bounds__(most_lanes)
    interpreter_kernel(const __grid_constant__ Launch launch) {
  DeviceBlock block;
  interpret(launch, block);
}

}  // namespace

const void* kernel_address() { return reinterpret_cast<const void*>(interpreter_kernel); }

}  // namespace tutti::cuda
