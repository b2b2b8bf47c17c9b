// The back ends and the options of a communicator. communicator.h includes this header.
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

// What cudaStream_t and ncclComm_t point to.
struct CUstream_st;  // NOLINT(readability-identifier-naming)
struct ncclComm;     // NOLINT(readability-identifier-naming)

namespace tutti {

enum class Backend : std::uint8_t { cpu, cuda, mpi, nccl };

inline constexpr std::array<std::string_view, 4> backend_names{"cpu", "cuda", "mpi", "nccl"};

constexpr std::string_view name(Backend backend) {
  return backend_names[static_cast<int>(backend)];
}

constexpr bool uses_gpus(Backend backend) {
  return backend == Backend::cuda || backend == Backend::nccl;
}

using Stream = CUstream_st*;

/// Puts the bytes of every rank, which are equally many, into `all`, in the order of the ranks.
using AllgatherFunction =
    std::function<void(std::span<const std::byte> own, std::span<std::byte> all)>;

/// All ranks must pass the same `backend`, `slice_bytes`, `max_blocks`, `staging_bytes` and
/// `zero_copy`.
struct CommunicatorOptions {
  Backend backend = Backend::cpu;
  /// How long a rank may wait with no progress.
  std::chrono::duration<double> timeout = std::chrono::seconds(60);
  /// The most bytes of each chunk that a thread, or a GPU's thread block, moves in one iteration. A
  /// message of the nccl back end carries 32 such slices. Unset, the back end chooses.
  std::optional<std::int64_t> slice_bytes{};
  /// For processes: the most host memory that each can share, for `allocate`, `register_memory` and
  /// staging. Unset, it is all that the machine has.
  std::optional<std::int64_t> shared_bytes{};
  /// For cuda and nccl: rank r has `gpus[r % size]`, which becomes its thread's current GPU. Empty,
  /// it is all of them for `threads` and `processes`, and otherwise the current one.
  std::vector<int> gpus{};
  /// For cuda and nccl: the most thread blocks that a rank's call occupies, from 1 to 256. A lower
  /// number leaves more of the GPU to the caller's own kernels. It does not limit NCCL's kernels.
  int max_blocks = 32;
  /// The size of each rank's staging pool, which all plans share; at least 64 KiB. On a GPU the
  /// pool is allocated at set-up. On the host it grows to this size as plans need it.
  std::optional<std::int64_t> staging_bytes{};
  /// Whether peers may read and write a rank's buffers directly. If not, all data is staged.
  bool zero_copy = true;
};

}  // namespace tutti
