// The ways into the GPU back ends.
#include <tutti/runtime/bootstrap/message_bootstrap.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/runtime/comm/impl.h>
#include <tutti/runtime/cuda/cuda_context.h>
#include <tutti/runtime/transport/nccl_transport.h>

#include <algorithm>

namespace tutti {
namespace {

/// A communicator that is split from this one keeps the rank's GPU.
Communicator wrap(std::shared_ptr<Bootstrap> bootstrap, CommunicatorOptions options,
                  const std::shared_ptr<nccl::Comm>& bootstrap_comm) {
  auto context = std::make_unique<cuda::CudaContext>(*bootstrap, options, bootstrap_comm);
  options.gpus = {context->gpu().number()};
  return Communicator(std::make_unique<Communicator::Impl>(
      std::move(bootstrap), std::move(context), std::move(options), bootstrap_comm != nullptr));
}

}  // namespace

std::vector<int> all_gpus() { return cuda::visible_gpus(); }

Communicator make_gpu_communicator(std::shared_ptr<Bootstrap> bootstrap,
                                   const CommunicatorOptions& options) {
  return wrap(std::move(bootstrap), options, nullptr);
}

Communicator join_nccl(int rank, int ranks, const AllgatherFunction& allgather,
                       const CommunicatorOptions& options) {
  const std::shared_ptr<nccl::Comm> comm = nccl::Comm::connect(rank, ranks, allgather, options);
  return wrap(std::make_shared<MessageBootstrap>(nccl::make_transport(comm), options.timeout),
              options, comm);
}

Communicator split_over_nccl(Bootstrap& parent, const std::vector<int>& members,
                             const CommunicatorOptions& options) {
  const auto among_members = [&](std::span<const std::byte> own, std::span<std::byte> some) {
    std::vector<std::byte> all(own.size() * parent.ranks());
    parent.allgather_bytes(own, all, parent.timeout());
    for (auto to = some.begin(); const int member : members)
      to = std::copy_n(all.begin() + member * std::ssize(own), own.size(), to);
  };
  return join_nccl(static_cast<int>(std::ranges::find(members, parent.rank()) - members.begin()),
                   length(members), among_members, options);
}

Communicator Communicator::from_nccl(ncclComm* comm, const CommunicatorOptions& options) {
  const std::shared_ptr<nccl::Comm> callers = nccl::Comm::borrow(comm, options.timeout);
  CommunicatorOptions own = options;
  own.backend = Backend::nccl;
  own.gpus = {callers->gpu().number()};
  check_options(callers->ranks(), own);
  MessageBootstrap introducer(nccl::make_transport(callers), own.timeout);
  return join_nccl(callers->rank(), callers->ranks(), introducer.allgather_function(), own);
}

}  // namespace tutti
