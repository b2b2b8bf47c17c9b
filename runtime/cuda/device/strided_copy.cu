// The entry point of the kernel in strided_copy_kernel.h.
#include <tutti/runtime/cuda/device/strided_copy_kernel.h>

namespace tutti::cuda {
namespace {

struct CopyBlock {
  __device__ int thread_idx() const { return threadIdx.x; }
  __device__ int block_dim() const { return strided_copy_threads; }
  __device__ int worker() const { return blockIdx.x; }
  __device__ int workers() const { return gridDim.x; }
  __device__ void sync_threads() { __syncthreads(); }
};

__global__ void __launch_bounds__(strided_copy_threads, 3)
    strided_copy_kernel(const __grid_constant__ StridedCopyArgs args) {
  __shared__ TransposeBuffer buffer;
  CopyBlock block;
  run_strided_copies(args, buffer, block);
}

}  // namespace

const void* strided_copy_kernel_address() {
  return reinterpret_cast<const void*>(strided_copy_kernel);
}

}  // namespace tutti::cuda
