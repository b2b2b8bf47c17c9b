// The stand-in rejects what the documents forbid, or the tests on it would show nothing.
#include <tutti/runtime/cuda/device/kernel_args.h>
#include <tutti/runtime/driver/gpu.h>
#include <tutti/runtime/driver/nccl_comm.h>
#include <tutti/tests/fake_cuda/fake_cuda.h>
#include <tutti/tests/support/testing.h>

#include <cuda_runtime_api.h>

namespace tutti::test {
namespace {

using cuda::Gpu;
using cuda::Kernel;

std::string complaint_over(const std::function<void()>& work) {
  const fake_cuda::FakeCuda gpus;
  work();
  return fake_cuda::complaints();
}

cudaError_t launch(int blocks, cuda::KernelArgs args, cudaStream_t stream = nullptr) {
  void* address = &args;
  return cudaLaunchCooperativeKernel(kernel_address(Kernel::simple), dim3(blocks),
                                     dim3(cuda::max_threads), &address, 0, stream);
}

TEST_CASE("the stand-in refuses a grid that is not resident, and a stream of another GPU") {
  const fake_cuda::FakeCuda gpus;
  const auto stream = Gpu::open(1).make_stream();
  const int capacity =
      Gpu::open(0).max_resident_blocks(kernel_address(Kernel::simple), cuda::max_threads);
  CHECK(launch(capacity + 1, {}) == cudaErrorCooperativeLaunchTooLarge);
  CHECK(launch(1, {}, stream.get()) == cudaErrorInvalidResourceHandle);
}

TEST_CASE("the stand-in complains of a kernel's pointer to another GPU or process") {
  for (const bool is_mapped_here : {true, false})
    CHECK(complaint_over([&] {
            const cuda::Owned other = Gpu::open(1).allocate(sizeof(std::byte*));
            const cuda::Owned flags = cuda::allocate_mapped(sizeof(cuda::Word));
            std::byte* const unmapped = nullptr;
            const Gpu gpu = Gpu::open(0);
            const cuda::Owned own = gpu.allocate(1);
            gpu.load_kernel(kernel_address(Kernel::simple));
            launch(1, {.local_pools = own.get(),
                       .pools =
                           is_mapped_here ? reinterpret_cast<std::byte**>(other.get()) : &unmapped,
                       .errors = {reinterpret_cast<cuda::Word*>(flags.get())}});
            gpu.synchronize();
          }) == Containing("a pointer of another GPU or process"));
}

TEST_CASE("the stand-in spoils a capture in which memory is allocated") {
  const fake_cuda::FakeCuda gpus;
  const auto stream = Gpu::open(0).make_stream();
  cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal);
  void* memory = nullptr;
  CHECK(cudaMalloc(&memory, 8) == cudaErrorStreamCaptureUnsupported);
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamEndCapture(stream.get(), &graph) == cudaErrorStreamCaptureInvalidated);
}

TEST_CASE("the stand-in complains of what is left, and of what is freed twice") {
  const fake_cuda::FakeCuda gpus;
  void* memory = nullptr;
  cudaMalloc(&memory, 8);
  CHECK(fake_cuda::complaints() == "1 allocations are left");
  cudaFree(memory);
  CHECK(fake_cuda::complaints() == "");
  cudaFree(memory);
  CHECK(fake_cuda::complaints() == Containing("that was not allocated"));
}

TEST_CASE("the stand-in complains of a send that has no receive of its size") {
  const auto exchange = [](std::size_t received) {
    const auto alone = [](auto own, auto all) { std::ranges::copy(own, all.begin()); };
    const cuda::Owned memory = Gpu::open(0).allocate(16);
    const auto comm = nccl::Comm::connect(0, 1, alone, {});
    comm->group([&](nccl::Handle handle) {
      nccl::send(handle, {memory.get(), 8}, 0, nullptr);
      if (received > 0) nccl::receive(handle, {memory.get() + 8, received}, 0, nullptr);
    });
  };
  CHECK(complaint_over([&] { exchange(8); }) == "");
  CHECK(complaint_over([&] { exchange(4); }) == "a send and its receive differ in size");
  CHECK(complaint_over([&] { exchange(0); }) == "a send or a receive has no match");
}

}  // namespace
}  // namespace tutti::test
