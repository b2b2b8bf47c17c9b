// Replaces cuda_backends.cpp in a build without the CUDA toolkit.
#include <tutti/runtime/comm/backends.h>

namespace tutti {
namespace {

[[noreturn]] void reject() {
  throw EnvironmentError("there is no GPU to run on: tutti was built without the CUDA toolkit",
                         "use --backend cpu, or put nvcc on the PATH and build again");
}

}  // namespace

std::vector<int> all_gpus() { reject(); }

Communicator make_gpu_communicator(std::shared_ptr<Bootstrap>, const CommunicatorOptions&) {
  reject();
}

Communicator join_nccl(int, int, const AllgatherFunction&, const CommunicatorOptions&) { reject(); }

Communicator split_over_nccl(Bootstrap&, const std::vector<int>&, const CommunicatorOptions&) {
  reject();
}

Communicator Communicator::from_nccl(ncclComm*, const CommunicatorOptions&) { reject(); }

}  // namespace tutti
