#include <tutti/runtime/cuda/gpu.h>
#include <tutti/runtime/data/rival.h>

#include <cuda_runtime_api.h>

namespace tutti {

Rival copy_rival(Communicator& communicator, std::size_t most_bytes) {
  return [spare = communicator.allocate(most_bytes)](Pattern, const Input& input,
                                                     const Output& output, const CallOptions&) {
    const Input larger = input.count > output.count ? input : Input(output);
    const auto bytes = std::min<std::size_t>(larger.count * size_of(larger.type), spare.size());
    if (bytes > 0)
      cuda::check(
          cudaMemcpyAsync(spare.address(), larger.data, bytes, cudaMemcpyDeviceToDevice, nullptr),
          "copy");
  };
}

}  // namespace tutti
