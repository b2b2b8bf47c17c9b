// The BlockPolicy of a real GPU, and the kernels' entry points. All kernel logic is in the headers.
#include <tutti/runtime/cuda/device/ll_kernel.h>
#include <tutti/runtime/cuda/device/round_kernel.h>
#include <tutti/runtime/cuda/device/simple_kernel.h>

namespace tutti::cuda {
namespace {

// The atomics use inline PTX, because cuda::atomic_ref checks at every access whether the address
// is in local memory.
struct DeviceBlock {
  static constexpr int warp_size = 32;
  static constexpr int sequence_bits = 12;
  // Threads check for an abort only rarely, because reading the abort word in host memory is slow.
  static constexpr unsigned polls_per_check = 1024;

  __device__ int thread_idx() const { return threadIdx.x; }
  __device__ int block_dim() const { return blockDim.x; }
  __device__ int worker() const { return blockIdx.x; }
  __device__ int workers() const { return gridDim.x; }
  __device__ int local_rank() const { return blockIdx.y; }
  __device__ int local_ranks() const { return gridDim.y; }

  __device__ BlockSharedMem& shared() {
    alignas(BlockSharedMem) __shared__ std::byte bytes[sizeof(BlockSharedMem)];
    return *reinterpret_cast<BlockSharedMem*>(bytes);
  }

  __device__ void sync_threads() { __syncthreads(); }
  __device__ bool sync_threads_and(bool vote) { return __syncthreads_and(vote) != 0; }
  __device__ void sync_warp() { __syncwarp(); }

  __device__ Word load_acquire(Word& word) {
    Word value;
    asm volatile("ld.acquire.sys.global.b64 %0, [%1];" : "=l"(value) : "l"(&word) : "memory");
    return value;
  }
  __device__ void store_release(Word& word, Word value) {
    asm volatile("st.release.sys.global.b64 [%0], %1;" : : "l"(&word), "l"(value) : "memory");
  }
  __device__ Word load_relaxed(Word& word) {
    Word value;
    asm volatile("ld.relaxed.sys.global.b64 %0, [%1];" : "=l"(value) : "l"(&word) : "memory");
    return value;
  }
  __device__ void store_relaxed(Word& word, Word value) {
    asm volatile("st.relaxed.sys.global.b64 [%0], %1;" : : "l"(&word), "l"(value) : "memory");
  }

  __device__ LlPacket load_packet(LlPacket& packet) {
    LlPacket value;
    asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(value.first), "=l"(value.second)
                 : "l"(&packet)
                 : "memory");
    return value;
  }
  __device__ void store_packet(LlPacket& packet, LlPacket value) {
    asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};"
                 :
                 : "l"(&packet), "l"(value.first), "l"(value.second)
                 : "memory");
  }
  __device__ LlPacket load_entry(LlPacket& packet) {
    LlPacket value;
    asm volatile("ld.acquire.sys.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(value.first), "=l"(value.second)
                 : "l"(&packet)
                 : "memory");
    return value;
  }
  __device__ void store_entry(LlPacket& packet, LlPacket value) { store_packet(packet, value); }

  __device__ Vector load_vector(const Vector& vector) {
    const uint4 value = __ldcg(reinterpret_cast<const uint4*>(&vector));
    return {{value.x, value.y, value.z, value.w}};
  }
  __device__ void store_vector(Vector& vector, const Vector& value) {
    __stcg(reinterpret_cast<uint4*>(&vector),
           uint4{value.words[0], value.words[1], value.words[2], value.words[3]});
  }

  __device__ std::uint64_t nanoseconds() {
    std::uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
  }
  __device__ void relax() {}
};

__global__ void __launch_bounds__(max_threads, 1)
    simple_kernel(const __grid_constant__ KernelArgs args) {
  DeviceBlock block;
  SimpleWorker(args, block).run();
}

__global__ void __launch_bounds__(max_threads, 1)
    ll_kernel(const __grid_constant__ KernelArgs args) {
  DeviceBlock block;
  LlWorker(args, block).run();
}

__global__ void probe_kernel(const __grid_constant__ ProbeArgs args) {
  DeviceBlock block;
  run_probe(args, block);
}

__global__ void __launch_bounds__(max_threads, 1)
    round_kernel(const __grid_constant__ RoundArgs args) {
  DeviceBlock block;
  run_round(args, block);
}

__global__ void round_sync_kernel(const __grid_constant__ RoundSyncArgs args) {
  DeviceBlock block;
  run_round_sync(args, block);
}

}  // namespace

const void* kernel_address(Kernel kernel) {
  if (kernel == Kernel::round) return reinterpret_cast<const void*>(round_kernel);
  if (kernel == Kernel::round_sync) return reinterpret_cast<const void*>(round_sync_kernel);
  if (kernel == Kernel::probe) return reinterpret_cast<const void*>(probe_kernel);
  return reinterpret_cast<const void*>(kernel == Kernel::simple ? simple_kernel : ll_kernel);
}

}  // namespace tutti::cuda
