// A strict stand-in for the CUDA runtime and NCCL, which the tests link to tutti's own objects. It
// runs the kernels' source with a host thread for each CUDA thread. It is no back end.
//
// What NVIDIA's documents answer with an error gets that error. What they leave undefined, or what
// could hang, is a complaint.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

namespace tutti::fake_cuda {

/// A line of a kernel that orders memory.
struct Site {
  enum class Kind : std::uint8_t { barrier, acquire, release, packet };

  Kind kind = Kind::barrier;
  std::string file;
  int line = 0;

  bool operator==(const Site&) const = default;
  bool operator<(const Site& other) const {
    return std::pair(file, line) < std::pair(other.file, other.line);
  }
};

enum class Bug : std::uint8_t {
  unordered,   ///< A barrier is left out; an acquire or a release is relaxed.
  first_flag,  ///< This flag of an LL packet goes unchecked.
  second_flag,
};

/// Waits that are taken out of a plan after it has been verified.
enum class PlanFault : std::uint8_t { no_credit_waits, no_exit_waits };

/// Few blocks can be large, which keeps the workers few.
constexpr int usual_resident_blocks(int threads) { return threads < 512 ? 8 * 512 / threads : 3; }
constexpr bool all_have_peer_access(int, int) { return true; }

struct Settings {
  int gpus = 8;
  bool has_driver = true;
  /// Of each GPU's two multiprocessors.
  std::function<int(int threads)> resident_blocks = usual_resident_blocks;
  std::function<bool(int gpu, int peer)> has_peer_access = all_have_peer_access;
  bool drops_peer_writes = false;

  int warps = 2;  ///< That a block really has, whatever the launch asks. A warp has two threads.
  std::optional<int> dead_block{};  ///< Never runs, on GPU 0.
  bool tears_packets = false;       ///< The two words of a packet arrive far apart.
  std::optional<std::pair<Site, Bug>> planted{};
  std::optional<PlanFault> plan_fault{};

  /// That call of that function fails, counted from 1 over all threads and processes.
  std::optional<std::pair<std::string, int>> failure{};
  bool nccl_tells_of_aborts = true;  ///< It does over a network, and not over NVLink.
};

/// A new machine, for as long as it lives. Without one, there is a default machine, on which a
/// complaint ends the process.
class FakeCuda {
 public:
  explicit FakeCuda(const Settings& settings = {});
  FakeCuda(const FakeCuda&) = delete;
  FakeCuda& operator=(const FakeCuda&) = delete;
  ~FakeCuda();
};

/// These three are of all processes. The first complaint, or else what has not been freed, or "".
std::string complaints();
std::map<std::string, int> calls();
int allocations();

struct Grid {
  int workers = 0;
  int ranks = 0;
  int threads = 0;
  bool is_low_latency = false;
  int direct_operands = 0;  ///< Of its first rank: those in a peer's input or output.
};

/// Of this process's last launch for a call.
Grid last_grid();

/// Those that the kernels pass while `work` runs.
std::set<Site> survey(const std::function<void()>& work);

}  // namespace tutti::fake_cuda
