// Replaces cuda_backends.cpp and driver/nvtx.cpp in a build without the CUDA toolkit.
#include <tutti/runtime/comm/backends.h>
#include <tutti/runtime/driver/nvtx.h>

namespace tutti {
namespace {

[[noreturn]] void throw_built_without_cuda() {
  throw EnvironmentError("there is no GPU to run on: tutti was built without its CUDA backend",
                         "use --backend cpu, or build again with nvcc on the PATH "
                         "(tools/quickstart also needs nvidia-smi to list a GPU)");
}

}  // namespace

std::vector<int> all_gpus() { throw_built_without_cuda(); }

Communicator make_gpu_communicator(std::shared_ptr<Bootstrap>, const CommunicatorOptions&) {
  throw_built_without_cuda();
}

Communicator make_nccl_communicator(int, int, const AllgatherFunction&,
                                    const CommunicatorOptions&) {
  throw_built_without_cuda();
}

Communicator split_over_nccl(Bootstrap&, const std::vector<int>&, const CommunicatorOptions&) {
  throw_built_without_cuda();
}

Communicator Communicator::from_nccl(ncclComm*, const CommunicatorOptions&) {
  throw_built_without_cuda();
}

bool NvtxRange::create_domain() { return false; }

void NvtxRange::push(const char*) {}

void NvtxRange::pop() {}

}  // namespace tutti
