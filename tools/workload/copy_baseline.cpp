// The baseline that copies a buffer within one GPU. baseline.h declares it.
#include <tutti/runtime/driver/gpu.h>
#include <tutti/tools/workload/baseline.h>

namespace tutti {

Baseline copy_baseline(Communicator& communicator, std::size_t max_bytes, Stream stream) {
  const auto copy = [stream, gpu = cuda::Gpu::open(cuda::Gpu::current()),
                     destination = communicator.allocate(max_bytes)](const Input& input,
                                                                     const Output& output) {
    const Input larger = input.count > output.count ? input : Input(output);
    const auto bytes =
        std::min<std::size_t>(larger.count * size_of(larger.type), destination.size());
    if (bytes > 0) gpu.copy_async(destination.address(), larger.data, bytes, stream);
  };
  return {[copy](CollectiveKind, const Input& input, const Output& output, const CallOptions&) {
            copy(input, output);
          },
          [copy](const P2pCall& call) { copy(call.input, call.output); }};
}

}  // namespace tutti
