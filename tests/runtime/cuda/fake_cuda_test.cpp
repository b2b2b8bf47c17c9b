// Checks that fake CUDA rejects what NVIDIA's documentation forbids. Otherwise the tests that run
// on it would prove nothing.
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

std::string violation_of(const std::function<void()>& work) {
  const fake_cuda::FakeCuda fake;
  work();
  return fake_cuda::first_violation();
}

cudaError_t launch_simple_kernel(int blocks, cudaStream_t stream = nullptr) {
  cuda::KernelArgs args;
  void* address = &args;
  return cudaLaunchCooperativeKernel(kernel_address(Kernel::simple), dim3(blocks),
                                     dim3(cuda::max_threads), &address, 0, stream);
}

TEST_CASE("fake CUDA rejects a grid that cannot be resident, and another GPU's stream") {
  const fake_cuda::FakeCuda fake;
  const auto stream = Gpu::open(1).make_stream();
  const int capacity =
      Gpu::open(0).max_resident_blocks(kernel_address(Kernel::simple), cuda::max_threads);
  CHECK(launch_simple_kernel(capacity + 1) == cudaErrorCooperativeLaunchTooLarge);
  CHECK(launch_simple_kernel(1, stream.get()) == cudaErrorInvalidResourceHandle);
}

TEST_CASE("fake CUDA reports a kernel pointer into another GPU") {
  // The probe kernel is launched for no ranks, so its table of pools is its only pointer.
  const auto launch_with_table_on = [](int owner) {
    return violation_of([&] {
      const cuda::OwnedMemory table = Gpu::open(owner).allocate(sizeof(std::byte*));
      const Gpu gpu = Gpu::open(0);
      gpu.load_kernel(kernel_address(Kernel::probe));
      cuda::ProbeArgs args{.pools = reinterpret_cast<std::byte**>(table.get())};
      void* address = &args;
      cudaLaunchKernel(kernel_address(Kernel::probe), dim3(1), dim3(cuda::min_threads), &address, 0,
                       nullptr);
      gpu.synchronize();
    });
  };
  CHECK(launch_with_table_on(0) == "");
  CHECK(launch_with_table_on(1) == Containing("a pointer of another GPU or process"));
}

TEST_CASE("fake CUDA invalidates a capture during which memory is allocated") {
  const fake_cuda::FakeCuda fake;
  const auto stream = Gpu::open(0).make_stream();
  cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal);
  void* memory = nullptr;
  CHECK(cudaMalloc(&memory, 8) == cudaErrorStreamCaptureUnsupported);
  cudaGraph_t graph = nullptr;
  CHECK(cudaStreamEndCapture(stream.get(), &graph) == cudaErrorStreamCaptureInvalidated);
}

TEST_CASE("fake CUDA reports leaks and double frees") {
  const fake_cuda::FakeCuda fake;
  void* memory = nullptr;
  cudaMalloc(&memory, 8);
  CHECK(fake_cuda::first_violation() == "1 allocations are left");
  cudaFree(memory);
  CHECK(fake_cuda::first_violation() == "");
  cudaFree(memory);
  CHECK(fake_cuda::first_violation() == Containing("that was not allocated"));
}

TEST_CASE("fake CUDA reports a send that has no receive of the same size") {
  const auto exchange = [](std::size_t received) {
    const auto single_rank_allgather = [](auto own, auto all) {
      std::ranges::copy(own, all.begin());
    };
    const cuda::OwnedMemory memory = Gpu::open(0).allocate(16);
    const auto comm = nccl::Comm::connect(0, 1, single_rank_allgather, {});
    comm->group([&](nccl::Handle handle) {
      nccl::send(handle, {memory.get(), 8}, 0, nullptr);
      if (received > 0) nccl::receive(handle, {memory.get() + 8, received}, 0, nullptr);
    });
  };
  CHECK(violation_of([&] { exchange(8); }) == "");
  CHECK(violation_of([&] { exchange(4); }) == "a send and its receive differ in size");
  CHECK(violation_of([&] { exchange(0); }) == "a send or a receive has no match");
}

}  // namespace
}  // namespace tutti::test
