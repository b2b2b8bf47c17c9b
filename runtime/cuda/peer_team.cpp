// The cuda back end: ranks on one host, whose GPUs write to each other's memory.
#include <tutti/runtime/comm/backends.h>
#include <tutti/runtime/cuda/peer_plan.h>
#include <tutti/runtime/rounds/nccl/nccl_team.h>
#include <tutti/runtime/team/shared_team.h>

#include <fmt/core.h>

namespace tutti {
namespace cuda {
namespace {

/// Threads have one between them.
class PeerTeam final : public GpuTeam {
 public:
  PeerTeam(const std::shared_ptr<SharedTeam>& shared, int rank, const std::vector<Gpu>& gpus,
           const CommunicatorOptions& wishes)
      : GpuTeam(shared, rank, gpus, wishes), group_(shared->group()) {}

  PlanCache* pool() override { return host().pool(); }

  // Its peers' kernels still send it credits, and freeing what they have open is undefined.
  void leave(int rank) override {
    GpuTeam::leave(rank);
    if (pool() == nullptr && has_plans() && !group_.await_leaving()) leak_plans();
  }

 private:
  std::unique_ptr<GpuPlan> make_plan(const Script& script, int number) override {
    return make_peer_plan(*this, script, number);
  }

  Group& group_;
};

std::shared_ptr<Team> join_threads(const std::shared_ptr<SharedTeam>& host, int rank, Gpu gpu,
                                   const CommunicatorOptions& options) {
  const std::vector<Gpu> gpus = host->collect(rank, gpu, options.timeout);
  std::shared_ptr<Team> team;
  together(*host, rank, [&] {
    if (host->ranks() > most_ranks)
      throw UsageError(fmt::format("the cuda back end runs at most {} ranks in one process, not {}",
                                   most_ranks, host->ranks()));
    if (rank == 0) team = std::make_shared<PeerTeam>(host, 0, gpus, options);
  });
  return host->share(rank, 0, team);
}

}  // namespace
}  // namespace cuda

std::shared_ptr<Team> join_gpus(const std::shared_ptr<Team>& host, int rank,
                                const CommunicatorOptions& options) {
  const auto shared = std::dynamic_pointer_cast<SharedTeam>(host);
  if (options.backend == Backend::nccl || !shared) return nccl::join(host, rank, options);

  cuda::Gpu gpu;
  cuda::together(*host, rank, [&] { gpu = cuda::open_gpu(rank, options); });
  if (host->pool() != nullptr) return cuda::join_threads(shared, rank, gpu, options);
  std::shared_ptr<Team> team;
  cuda::together(*host, rank, [&] {
    team = std::make_shared<cuda::PeerTeam>(shared, rank, std::vector{gpu}, options);
  });
  return team;
}

}  // namespace tutti
