#pragma once

#include <tutti/runtime/driver/gpu.h>
#include <tutti/runtime/driver/nccl_api.h>

#include <functional>
#include <mutex>
#include <thread>

namespace tutti::nccl {

/// One rank's NCCL communicator. Its own do not block, so that every wait can have a deadline. One
/// thread may watch or abort it while another uses it.
class Comm {
 public:
  /// Every rank calls it. Each first says by `allgather` whether it can, so none waits in vain.
  /// If the start then fails, `on_failure` gets the error before the peers see the abort.
  static std::shared_ptr<Comm> connect(
      int rank, int ranks, const AllgatherFunction& allgather, const CommunicatorOptions& options,
      bool blocks = false, const std::function<void(const std::exception_ptr&)>& on_failure = {});

  /// The caller's, which this neither aborts nor destroys.
  static std::shared_ptr<Comm> borrow(Handle handle, Seconds timeout);

  Comm(cuda::Gpu gpu, int rank, int ranks, Seconds timeout);
  Comm(const Comm&) = delete;
  Comm& operator=(const Comm&) = delete;
  ~Comm();

  cuda::Gpu gpu() const { return gpu_; }
  int rank() const { return rank_; }
  int ranks() const { return ranks_; }
  Seconds timeout() const { return timeout_; }
  bool is_borrowed() const { return is_borrowed_; }

  /// For what belongs to no call of the caller's.
  Stream own_stream() const { return stream_.get(); }

  /// `post` makes NCCL's calls. When this returns, their kernels are on their stream.
  void group(const std::function<void(Handle)>& post);

  /// Throws if NCCL has met an error on its own threads. False while a call is in progress.
  bool poll();

  /// Ends its kernels. It returns at once, since NCCL's abort waits for graphs to be destroyed.
  void abort();

 private:
  void settle(std::string_view action);

  cuda::Gpu gpu_;
  int rank_;
  int ranks_;
  Seconds timeout_;
  bool is_borrowed_ = false;
  std::shared_ptr<CUstream_st> stream_;
  std::mutex mutex_;  // for what follows
  Handle handle_ = nullptr;
  std::jthread aborter_;
};

void send(Handle handle, std::span<const std::byte> bytes, int peer, Stream stream);
void receive(Handle handle, std::span<std::byte> bytes, int peer, Stream stream);

}  // namespace tutti::nccl
