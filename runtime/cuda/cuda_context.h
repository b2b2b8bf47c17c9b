// The cuda and nccl back ends of one rank. A call only queues work, so a fault in a kernel shows
// later: in `synchronize`, or at the start of another call.
//
// Ranks on one host use tutti's own kernels wherever their GPUs have peer access. Otherwise they
// use NCCL: the whole communicator if some GPU has no peer at all, and else only the schedules that
// need a missing link.
#pragma once

#include <tutti/runtime/common/backend_context.h>
#include <tutti/runtime/cuda/nccl_connection.h>
#include <tutti/runtime/cuda/peer_connections.h>

namespace tutti::cuda {

class CudaContext final : public BackendContext {
 public:
  /// All ranks call this together. The bootstrap must outlive the context. `bootstrap_comm` is the
  /// NCCL communicator that the bootstrap's messages go through, if they do.
  CudaContext(Bootstrap& bootstrap, const CommunicatorOptions& options,
              const std::shared_ptr<nccl::Comm>& bootstrap_comm);

  Gpu gpu() const { return local_.gpu; }

  Backend backend() const override { return peers_ ? Backend::cuda : Backend::nccl; }
  std::shared_ptr<Allocator> allocator() const override { return allocator_; }
  std::shared_ptr<std::byte> allocate(std::size_t bytes) override;
  std::shared_ptr<std::byte> register_memory(std::byte* data, std::size_t bytes) override;
  bool is_ordinary_memory(const void* data, std::size_t bytes) const override;
  PlanSet lower(const PlanSource& source) const override;
  std::unique_ptr<Executor> make_executor(const PlanSet& plans) override;
  void barrier() override;
  void use_stream(Stream stream) override;
  void synchronize() override { local_.synchronize(); }
  void check_queued_calls() override { local_.throw_if_aborted(); }
  void drain() override { local_.drain(); }
  void abort() override;
  void disconnect() override;

 private:
  void connect_peers(ShmBootstrap& bootstrap);
  void warn_of_nccl(std::pair<int, int> ranks, std::string_view user) const;
  void retry_while_unmapping(const std::function<void()>& attempt) const;
  IpcRegistry* registry() const { return peers_ ? peers_->registry() : nullptr; }

  LocalRank local_;
  std::shared_ptr<Allocator> allocator_;
  std::unique_ptr<PeerConnections> peers_;
  std::unique_ptr<NcclConnection> nccl_;
};

}  // namespace tutti::cuda
