// Stands for runtime/cuda and runtime/rounds/nccl in a build without the CUDA toolkit.
#include <tutti/runtime/comm/backends.h>

namespace tutti {
namespace {

[[noreturn]] void refuse() {
  throw EnvironmentError("there is no GPU to run on: tutti was built without the CUDA toolkit",
                         "use --backend cpu, or put nvcc on the PATH and build again");
}

}  // namespace

std::vector<int> all_gpus() { refuse(); }

std::shared_ptr<Team> join_gpus(const std::shared_ptr<Team>&, int, const CommunicatorOptions&) {
  refuse();
}

std::shared_ptr<Team> join_nccl(int, int, const Communicator::Allgather&,
                                const CommunicatorOptions&) {
  refuse();
}

Communicator Communicator::from_nccl(ncclComm*, const CommunicatorOptions&) { refuse(); }

}  // namespace tutti
