// The only file that calls the CUDA runtime.
#include <tutti/runtime/cuda/device.h>

#ifdef TUTTI_HAS_CUDA

#include <cuda_runtime_api.h>
#include <fmt/core.h>

#include <algorithm>

namespace tutti {
namespace cuda {
namespace {

void check(cudaError_t status, std::string_view action) {
  if (status != cudaSuccess)
    throw EnvironmentError(fmt::format("CUDA cannot {}: {}", action, cudaGetErrorString(status)));
}

class Gpu final : public Device {
 public:
  Gpu() {
    int devices = 0;
    const cudaError_t status = cudaGetDeviceCount(&devices);
    if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary)
      throw EnvironmentError(
          "there is no GPU to run on: found no CUDA driver, or one that is too old",
          "use --backend cpu");
    if (status == cudaErrorNoDevice || (status == cudaSuccess && devices == 0))
      throw EnvironmentError("there is no GPU to run on", "use --backend cpu");
    check(status, "count the GPUs");

    check(cudaGetDevice(&device_), "name the GPU");
    check(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, device_),
          "query the GPU");
    // This loads the kernel now, and says so if it was not built for this GPU.
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel_address()), "load the kernel");
  }

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    enter();
    void* memory = nullptr;
    check(cudaMalloc(&memory, std::max<std::size_t>(bytes, 1)),
          fmt::format("allocate {} bytes", bytes));
    return {static_cast<std::byte*>(memory), cudaFree};
  }

  std::shared_ptr<Word> allocate_mapped_word() override {
    enter();
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, sizeof(Word), cudaHostAllocMapped), "map host memory");
    return {static_cast<Word*>(memory), cudaFreeHost};
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    enter();
    check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "copy");
    // From pageable memory, the copy may still be under way.
    check(cudaStreamSynchronize(nullptr), "finish a copy");
  }

  bool reaches(const void* address) override {
    enter();
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, address), "look up a buffer");
    return attributes.devicePointer == address &&
           (attributes.type != cudaMemoryTypeDevice || attributes.device == device_);
  }

  int capacity(int lanes) override {
    enter();
    int blocks = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel_address(), lanes, 0),
          "size the grid");
    return blocks * multiprocessors_;
  }

  void launch(const Launch& launch, int blocks, int lanes) override {
    enter();
    Launch argument = launch;
    void* arguments = &argument;
    check(cudaLaunchCooperativeKernel(kernel_address(), dim3(blocks), dim3(lanes), &arguments, 0,
                                      nullptr),
          "launch the kernel");
    check(cudaStreamSynchronize(nullptr), "run the kernel");
  }

 private:
  /// Each thread has its own current device.
  void enter() const { check(cudaSetDevice(device_), "select the GPU"); }

  int device_ = 0;
  int multiprocessors_ = 0;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Engine> make_cuda_engine() { return std::make_unique<cuda::Gpu>(); }

}  // namespace tutti

#else

std::unique_ptr<tutti::Engine> tutti::make_cuda_engine() {
  throw EnvironmentError("there is no GPU to run on: tutti was built without the CUDA toolkit",
                         "use --backend cpu, or put nvcc on the PATH and build again");
}

#endif
