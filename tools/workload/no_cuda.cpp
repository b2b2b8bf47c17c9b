// Stubs of the baselines for a build without the CUDA toolkit, in which no communicator uses a GPU.
#include <tutti/tools/workload/baseline.h>

namespace tutti {

Baseline nccl_baseline(Communicator&, Stream) { throw UsageError("the NCCL baseline needs GPUs"); }

Baseline copy_baseline(Communicator&, std::size_t, Stream) {
  throw UsageError("the copy baseline needs a GPU");
}

}  // namespace tutti
