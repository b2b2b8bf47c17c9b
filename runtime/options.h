// The backends and the options of a communicator. communicator.h includes this header.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

// The types that cudaStream_t and ncclComm_t point to. Declaring them here avoids including the
// CUDA and NCCL headers.
struct CUstream_st;  // NOLINT(readability-identifier-naming)
struct ncclComm;     // NOLINT(readability-identifier-naming)

namespace tutti {

/// Where a communicator's buffers are, and how data moves between its ranks.
enum class Backend : std::uint8_t {
  cpu,   ///< Host buffers. Data moves through the shared memory of one host.
  cuda,  ///< GPU buffers. tutti's kernels access the peers' GPU memory on one host.
  mpi,   ///< Host buffers. Data between hosts moves over MPI or another Transport.
  nccl,  ///< GPU buffers. Data between hosts moves through ncclSend and ncclRecv.
};

/// Indexed by Backend.
inline constexpr std::array<std::string_view, 4> backend_names{"cpu", "cuda", "mpi", "nccl"};

constexpr std::string_view name(Backend backend) {
  return backend_names[static_cast<int>(backend)];
}

constexpr bool uses_gpus(Backend backend) {
  return backend == Backend::cuda || backend == Backend::nccl;
}

/// The same type as cudaStream_t.
using Stream = CUstream_st*;

/// An allgather on host memory: copies each rank's `own` into `all`, in rank order. `own` has the
/// same size on every rank.
using AllgatherFunction =
    std::function<void(std::span<const std::byte> own, std::span<std::byte> all)>;

/// The options for creating a communicator. All ranks must pass the same `backend`, `slice_bytes`,
/// `max_blocks`, `staging_bytes`, `zero_copy`, `accumulate_in_f32` and `batch_invariant`.
struct CommunicatorOptions {
  Backend backend = Backend::cpu;
  /// How long a rank may wait without progress before the communicator fails.
  std::chrono::duration<double> timeout = std::chrono::seconds(60);
  /// The pipelining granularity, at most 1 GiB. A schedule divides the buffers into chunks, and a
  /// CPU rank or a GPU thread block processes up to this many bytes of each chunk in one iteration.
  /// The nccl backend processes 32 times as many in one iteration, but at most 2 MiB. By default
  /// the backend chooses.
  std::optional<std::int64_t> slice_bytes{};
  /// For ranks that are processes: the maximum shared host memory per rank, which serves
  /// `allocate`, `register_memory` and the staging pool. The value of each host's lowest rank is
  /// used. The default is the machine's physical memory.
  std::optional<std::int64_t> shared_bytes{};
  /// For cuda and nccl: rank r uses the GPU `gpus[r % gpus.size()]`, which becomes its thread's
  /// current device. If the list is empty, `threads` and `processes` spread the ranks over all
  /// GPUs, and the other factory functions use the current device.
  std::vector<int> gpus{};
  /// For cuda and nccl: the maximum thread blocks per rank that a call launches, from 1 to 256. A
  /// lower number leaves more of the GPU to the caller's own kernels. NCCL's kernels are not
  /// limited by this option.
  int max_blocks = 32;
  /// The size of each rank's staging pool, from 64 KiB to 1 GiB. The pool holds intermediate data,
  /// and all plans share it. On a GPU the pool is allocated at setup. On the host it grows up to
  /// this size as plans need it, and small calls may use an eighth more. By default the backend
  /// chooses.
  std::optional<std::int64_t> staging_bytes{};
  /// Whether peers may read and write a rank's buffers directly. If false, all data is copied
  /// through the staging pool.
  bool zero_copy = true;
  /// Whether one plan operation reduces its sources of 8-bit or 16-bit floats in f32, divides in
  /// f32 for avg, and rounds once. If false, it rounds after each source. Values that pass between
  /// operations are rounded either way, so a ring still rounds at every hop.
  bool accumulate_in_f32 = false;
  /// Whether allreduce, reducescatter and reduce combine the ranks' values in one order, whatever
  /// the size of the call and the position of the element. They then use only built-in programs.
  bool batch_invariant = false;
  /// Processes count as being on one host only if they pass the same number, as with NCCL_HOSTID.
  /// This serves to try out a job for several hosts on one machine. `threads` and `processes`
  /// ignore it.
  int host_id = 0;
};

}  // namespace tutti
