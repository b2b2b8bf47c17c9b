// The state of the stand-in, in one process.
#pragma once

#include <tutti/tests/fake_cuda/fake_cuda.h>
#include <tutti/tests/fake_cuda/stream.h>

#include <driver_types.h>

#include <atomic>

namespace tutti::fake_cuda {

struct Allocation {
  enum class Kind : std::uint8_t { own, pooled, imported, mapped };

  Kind kind = Kind::own;
  int gpu = 0;  ///< That made or opened it.
  std::byte* start = nullptr;
  std::size_t bytes = 0;
  int file = -1;

  /// A page that nobody may touch ends so far on.
  std::size_t guarded_bytes() const;
};

enum class Resource : std::uint8_t { memory, import, stream, event, graph, comm };

/// In memory that forked ranks share.
struct Ledger;

struct Machine {
  Machine(Settings requested, bool is_watched);
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  /// Counts a call, and tells whether it is the one to fail.
  bool fails(const char* function = __builtin_FUNCTION()) const;
  void complain(const std::string& text) const;
  void count(Resource resource, int change) const;

  /// What every call of the runtime starts with.
  cudaError_t enter(const char* function = __builtin_FUNCTION());

  /// The same, for a call that a capture forbids.
  cudaError_t enter_unsafe(const char* function = __builtin_FUNCTION());

  /// Null for a handle that is none, or is no more.
  std::shared_ptr<Stream> find(cudaStream_t handle);

  /// That holds all those bytes.
  std::optional<Allocation> find(const void* address, std::size_t bytes = 1);
  bool is_local(int gpu, const void* address, std::size_t bytes = 1);
  bool is_reachable(int gpu, const void* address, std::size_t bytes = 1);

  void synchronize(const std::function<bool(int gpu)>& includes);

  const Settings settings;
  const bool watched;
  Ledger* const ledger;

  std::atomic<int> process = 0;  // that made the first call
  std::vector<std::shared_ptr<Stream>> default_streams;

  std::mutex mutex;  // for what follows
  std::map<const std::byte*, Allocation, std::greater<>> allocations;
  std::map<cudaStream_t, std::shared_ptr<Stream>> streams;
  std::vector<std::shared_ptr<Stream>> closed_streams;
  std::set<std::pair<int, int>> peers;  // the first reaches the second
  std::set<std::pair<int, const void*>> loaded_kernels;
  Grid last_grid;
};

Machine& machine();

/// The thread's.
int& current_gpu();

/// The thread's, as cudaThreadExchangeStreamCaptureMode sets it.
cudaStreamCaptureMode& capture_mode();

/// Checks a launch against the machine, and gives the work that runs it.
Stream::Work prepare_kernel(const void* address, Grid grid, const void* argument);

}  // namespace tutti::fake_cuda
