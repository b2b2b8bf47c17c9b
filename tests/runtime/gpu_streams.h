// Helpers for tests that create CUDA streams, on fake CUDA and on real GPUs.
#pragma once

#include <tutti/tests/runtime/launchers.h>

#include <cuda_runtime_api.h>

#include <future>
#include <memory>

namespace tutti::test {

inline void check_cuda(cudaError_t status, SourceLocation where = SourceLocation::current()) {
  require(status == cudaSuccess, cudaGetErrorString(status), where);
}

inline std::shared_ptr<CUstream_st> make_stream() {
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

/// Blocks a stream until this object is destroyed.
class StreamBlocker {
 public:
  explicit StreamBlocker(Stream stream) {
    const auto wait = [](void* future) {
      std::unique_ptr<std::future<void>>(static_cast<std::future<void>*>(future))->wait();
    };
    check_cuda(cudaLaunchHostFunc(stream, wait, new std::future(release_.get_future())));
  }

 private:
  std::promise<void> release_;
};

}  // namespace tutti::test
