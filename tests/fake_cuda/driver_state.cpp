#include <tutti/tests/fake_cuda/driver_state.h>

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

namespace tutti::fake_cuda {

// The counters are updated with relaxed memory order. A stronger order would synchronize the
// calling threads, and hide their data races from ThreadSanitizer.
struct SharedCounters {
  struct Function {
    std::atomic<const char*> name;
    std::atomic<int> calls;
  };

  std::array<Function, 128> functions;
  std::array<std::atomic<int>, 6> live;  // Indexed by Resource.
  std::atomic<bool> has_violation;
  std::array<char, 500> violation;
};

namespace {

std::unique_ptr<DriverState>& installed_driver() {
  // Leaked on purpose, so that it outlives static objects that still hold GPU memory.
  static auto* slot = new std::unique_ptr(std::make_unique<DriverState>(Settings{}, false));
  return *slot;
}

}  // namespace

DriverState& driver() { return *installed_driver(); }

int& current_gpu() {
  static thread_local int gpu = 0;
  return gpu;
}

cudaStreamCaptureMode& capture_mode() {
  static thread_local cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  return mode;
}

std::size_t Allocation::guarded_bytes() const {
  constexpr std::size_t page = 4096;
  return (bytes + page - 1) / page * page + page;
}

DriverState::DriverState(Settings requested, bool should_record)
    : settings(std::move(requested)),
      records_violations(should_record),
      counters(static_cast<SharedCounters*>(::mmap(nullptr, sizeof(SharedCounters),
                                                   PROT_READ | PROT_WRITE,
                                                   MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {
  for (int gpu = 0; gpu < settings.gpus; ++gpu)
    default_streams.push_back(std::make_shared<Stream>(gpu));
}

DriverState::~DriverState() {
  streams.clear();
  destroyed_streams.clear();
  default_streams.clear();
  ::munmap(counters, sizeof(SharedCounters));
}

bool DriverState::should_fail(const char* function) const {
  for (SharedCounters::Function& entry : counters->functions) {
    const char* name = nullptr;
    if (!entry.name.compare_exchange_strong(name, function, std::memory_order_relaxed) &&
        name != function)
      continue;
    const int number = entry.calls.fetch_add(1, std::memory_order_relaxed) + 1;
    return settings.failure && settings.failure->second == number &&
           settings.failure->first == function;
  }
  return false;
}

void DriverState::report_violation(const std::string& text) const {
  if (!records_violations) {
    fmt::print(stderr, "fake CUDA violation: {}\n", text);
    std::abort();
  }
  if (!counters->has_violation.exchange(true, std::memory_order_relaxed))
    text.copy(counters->violation.data(), counters->violation.size() - 1);
}

void DriverState::count(Resource resource, int change) const {
  counters->live[static_cast<int>(resource)].fetch_add(change, std::memory_order_relaxed);
}

cudaError_t DriverState::begin_call(const char* function) {
  if (!settings.has_driver) return cudaErrorInsufficientDriver;
  if (settings.gpus == 0) return cudaErrorNoDevice;
  int first = 0;
  if (!process.compare_exchange_strong(first, ::getpid(), std::memory_order_relaxed) &&
      first != ::getpid())
    return cudaErrorInitializationError;
  return should_fail(function) ? cudaErrorUnknown : cudaSuccess;
}

cudaError_t DriverState::begin_unsafe_call(const char* function) {
  if (const cudaError_t status = begin_call(function); status != cudaSuccess) return status;
  if (capture_mode() == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  const std::scoped_lock lock(mutex);
  for (const auto& [handle, stream] : streams)
    if (stream->invalidate_capture_for_this_thread()) return cudaErrorStreamCaptureUnsupported;
  return cudaSuccess;
}

std::shared_ptr<Stream> DriverState::find(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread)
    return default_streams[current_gpu()];
  const std::scoped_lock lock(mutex);
  if (const auto found = streams.find(handle); found != streams.end()) return found->second;
  report_violation("a stream is used that does not exist");
  return nullptr;
}

std::optional<Allocation> DriverState::find(const void* address, std::size_t bytes) {
  const auto* first = static_cast<const std::byte*>(address);
  const std::scoped_lock lock(mutex);
  const auto found = allocations.lower_bound(first);
  if (found == allocations.end() || first + bytes > found->first + found->second.bytes)
    return std::nullopt;
  return found->second;
}

bool DriverState::is_local(int gpu, const void* address, std::size_t bytes) {
  const std::optional<Allocation> found = find(address, bytes);
  return found && found->gpu == gpu &&
         (found->kind == Allocation::Kind::device || found->kind == Allocation::Kind::pooled);
}

bool DriverState::is_reachable(int gpu, const void* address, std::size_t bytes) {
  const std::optional<Allocation> found = find(address, bytes);
  const std::scoped_lock lock(mutex);
  return found && (found->kind == Allocation::Kind::mapped || found->gpu == gpu ||
                   (found->kind == Allocation::Kind::device && peers.contains({gpu, found->gpu})));
}

void DriverState::synchronize(const std::function<bool(int)>& includes) {
  std::vector<std::shared_ptr<Stream>> all = default_streams;
  {
    const std::scoped_lock lock(mutex);
    for (const auto& [handle, stream] : streams) all.push_back(stream);
    all.insert(all.end(), destroyed_streams.begin(), destroyed_streams.end());
    std::erase_if(all, [&](const auto& stream) { return !includes(stream->gpu()); });
  }
  for (const std::shared_ptr<Stream>& stream : all) stream->last().wait();
}

FakeCuda::FakeCuda(const Settings& settings) {
  installed_driver() = std::make_unique<DriverState>(settings, true);
  current_gpu() = 0;
}

FakeCuda::~FakeCuda() {
  driver().synchronize([](int) { return true; });
  installed_driver() = std::make_unique<DriverState>(Settings{}, false);
  current_gpu() = 0;
}

std::string first_violation() {
  constexpr std::array names{"allocations", "imports", "streams", "events", "graphs", "NCCL comms"};
  const SharedCounters& counters = *driver().counters;
  if (counters.has_violation) return counters.violation.data();
  for (std::size_t resource = 0; resource < names.size(); ++resource)
    if (const int live = counters.live[resource]; live != 0)
      return fmt::format("{} {} are left", live, names[resource]);
  return "";
}

std::map<std::string, int> call_counts() {
  std::map<std::string, int> counts;
  for (const SharedCounters::Function& function : driver().counters->functions)
    if (function.name != nullptr) counts[function.name.load()] = function.calls;
  return counts;
}

int live_allocations() { return driver().counters->live[static_cast<int>(Resource::memory)]; }

Grid last_grid() {
  driver().synchronize([](int) { return true; });
  const std::scoped_lock lock(driver().mutex);
  return driver().last_grid;
}

}  // namespace tutti::fake_cuda
