// Fake CUDA: a strict emulation of the CUDA runtime and NCCL, which the tests link with tutti's own
// object files. It runs the kernels' source with one host thread for each CUDA thread. It is a test
// double, not a backend.
//
// A call for which NVIDIA's documentation specifies an error returns that error. A call that has
// undefined behavior, or that could hang, is recorded as a violation.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

namespace tutti::fake_cuda {

/// A line of kernel source that synchronizes: a barrier, an acquire, a release or an LL packet
/// load.
struct SyncSite {
  enum class Kind : std::uint8_t { barrier, acquire, release, packet };

  Kind kind = Kind::barrier;
  std::string file;
  int line = 0;

  bool operator==(const SyncSite&) const = default;
  bool operator<(const SyncSite& other) const {
    return std::pair(file, line) < std::pair(other.file, other.line);
  }
};

/// A fault to inject at one SyncSite.
enum class SyncFault : std::uint8_t {
  unordered,    ///< Skips a barrier, or weakens an acquire or a release to relaxed.
  first_flag,   ///< Makes the kernel ignore the first flag of an LL packet.
  second_flag,  ///< Makes the kernel ignore the second flag.
};

/// A fault to inject into an execution plan after verification: the kind of wait to remove.
enum class PlanFault : std::uint8_t { no_credit_waits, no_exit_waits };

/// Allows only a few large blocks per multiprocessor, which keeps the number of host threads low.
constexpr int default_resident_blocks(int threads) { return threads < 512 ? 8 * 512 / threads : 3; }
constexpr bool all_have_peer_access(int, int) { return true; }

/// The emulated machine, and the faults to inject.
struct Settings {
  int gpus = 8;
  bool has_driver = true;
  /// Returns how many blocks of `threads` threads fit on one multiprocessor. Each GPU has two.
  std::function<int(int threads)> resident_blocks = default_resident_blocks;
  std::function<bool(int gpu, int peer)> has_peer_access = all_have_peer_access;
  bool drops_peer_writes = false;  ///< Makes the peer access probe write nothing.

  int warps = 2;  ///< Warps of two threads per block, whatever the launch asks for.
  std::optional<int> stalled_block{};  ///< The index of a block on GPU 0 that never runs.
  bool tears_packets = false;          ///< Delays each word of an LL packet separately.
  std::optional<std::pair<SyncSite, SyncFault>> sync_fault{};
  std::optional<PlanFault> plan_fault{};

  /// A function name and a number n: the nth call of that function fails. Calls are counted from 1,
  /// over all threads and processes.
  std::optional<std::pair<std::string, int>> failure{};
  bool nccl_reports_peer_aborts = true;  ///< Real NCCL does over a network, but not over NVLink.
};

/// Installs a fresh emulated machine for the lifetime of this object. At other times a default
/// machine is installed, on which a violation aborts the process.
class FakeCuda {
 public:
  explicit FakeCuda(const Settings& settings = {});
  FakeCuda(const FakeCuda&) = delete;
  FakeCuda& operator=(const FakeCuda&) = delete;
  ~FakeCuda();
};

/// Returns the first violation in any process. If there is none, describes a leaked resource, or
/// returns "".
std::string first_violation();

/// Returns the number of calls to each CUDA and NCCL function, over all processes.
std::map<std::string, int> call_counts();

/// Returns the number of allocations that have not been freed, over all processes.
int live_allocations();

/// Describes one kernel launch.
struct Grid {
  int workers = 0;
  int ranks = 0;
  int threads = 0;
  bool is_low_latency = false;
  int direct_operands = 0;  ///< The first rank's operands in a peer's input or output buffer.
};

/// Waits for all streams, and returns this process's last launch of a collective's kernel.
Grid last_grid();

/// Runs `work`, and returns the sites that kernels executed meanwhile.
std::set<SyncSite> collect_sync_sites(const std::function<void()>& work);

}  // namespace tutti::fake_cuda
