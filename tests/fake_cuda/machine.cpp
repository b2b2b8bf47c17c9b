#include <tutti/tests/fake_cuda/machine.h>

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

namespace tutti::fake_cuda {

// All of it is relaxed, or counting would order the threads and hide their races.
struct Ledger {
  struct Function {
    std::atomic<const char*> name;
    std::atomic<int> calls;
  };

  std::array<Function, 128> functions;
  std::array<std::atomic<int>, 6> live;  // by Resource
  std::atomic<bool> has_complaint;
  std::array<char, 500> complaint;
};

namespace {

constexpr auto relaxed = std::memory_order_relaxed;

std::unique_ptr<Machine>& installed() {
  // It outlives the statics that still hold memory.
  static auto* slot = new std::unique_ptr(std::make_unique<Machine>(Settings{}, false));
  return *slot;
}

}  // namespace

Machine& machine() { return *installed(); }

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

Machine::Machine(Settings requested, bool is_watched)
    : settings(std::move(requested)),
      watched(is_watched),
      ledger(static_cast<Ledger*>(::mmap(nullptr, sizeof(Ledger), PROT_READ | PROT_WRITE,
                                         MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {
  for (int gpu = 0; gpu < settings.gpus; ++gpu)
    default_streams.push_back(std::make_shared<Stream>(gpu));
}

Machine::~Machine() {
  streams.clear();
  closed_streams.clear();
  default_streams.clear();
  ::munmap(ledger, sizeof(Ledger));
}

bool Machine::fails(const char* function) const {
  for (Ledger::Function& entry : ledger->functions) {
    const char* name = nullptr;
    if (!entry.name.compare_exchange_strong(name, function, relaxed) && name != function) continue;
    const int number = entry.calls.fetch_add(1, relaxed) + 1;
    return settings.failure && settings.failure->second == number &&
           settings.failure->first == function;
  }
  return false;
}

void Machine::complain(const std::string& text) const {
  if (!watched) {
    fmt::print(stderr, "the stand-in for CUDA complains: {}\n", text);
    std::abort();
  }
  if (!ledger->has_complaint.exchange(true, relaxed))
    text.copy(ledger->complaint.data(), ledger->complaint.size() - 1);
}

void Machine::count(Resource resource, int change) const {
  ledger->live[static_cast<int>(resource)].fetch_add(change, relaxed);
}

cudaError_t Machine::enter(const char* function) {
  if (!settings.has_driver) return cudaErrorInsufficientDriver;
  if (settings.gpus == 0) return cudaErrorNoDevice;
  int first = 0;
  if (!process.compare_exchange_strong(first, ::getpid(), relaxed) && first != ::getpid())
    return cudaErrorInitializationError;
  return fails(function) ? cudaErrorUnknown : cudaSuccess;
}

cudaError_t Machine::enter_unsafe(const char* function) {
  if (const cudaError_t status = enter(function); status != cudaSuccess) return status;
  if (capture_mode() == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  const std::scoped_lock lock(mutex);
  for (const auto& [handle, stream] : streams)
    if (stream->spoil_capture_for_this_thread()) return cudaErrorStreamCaptureUnsupported;
  return cudaSuccess;
}

std::shared_ptr<Stream> Machine::find(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread)
    return default_streams[current_gpu()];
  const std::scoped_lock lock(mutex);
  if (const auto found = streams.find(handle); found != streams.end()) return found->second;
  complain("a stream is used that does not exist");
  return nullptr;
}

std::optional<Allocation> Machine::find(const void* address, std::size_t bytes) {
  const auto* first = static_cast<const std::byte*>(address);
  const std::scoped_lock lock(mutex);
  const auto found = allocations.lower_bound(first);
  if (found == allocations.end() || first + bytes > found->first + found->second.bytes)
    return std::nullopt;
  return found->second;
}

bool Machine::is_local(int gpu, const void* address, std::size_t bytes) {
  const std::optional<Allocation> found = find(address, bytes);
  return found && found->gpu == gpu &&
         (found->kind == Allocation::Kind::own || found->kind == Allocation::Kind::pooled);
}

bool Machine::is_reachable(int gpu, const void* address, std::size_t bytes) {
  const std::optional<Allocation> found = find(address, bytes);
  const std::scoped_lock lock(mutex);
  return found && (found->kind == Allocation::Kind::mapped || found->gpu == gpu ||
                   (found->kind == Allocation::Kind::own && peers.contains({gpu, found->gpu})));
}

void Machine::synchronize(const std::function<bool(int)>& includes) {
  std::vector<std::shared_ptr<Stream>> all = default_streams;
  {
    const std::scoped_lock lock(mutex);
    for (const auto& [handle, stream] : streams) all.push_back(stream);
    all.insert(all.end(), closed_streams.begin(), closed_streams.end());
    std::erase_if(all, [&](const auto& stream) { return !includes(stream->gpu()); });
  }
  for (const std::shared_ptr<Stream>& stream : all) stream->last().wait();
}

FakeCuda::FakeCuda(const Settings& settings) {
  installed() = std::make_unique<Machine>(settings, true);
  current_gpu() = 0;
}

FakeCuda::~FakeCuda() {
  machine().synchronize([](int) { return true; });
  installed() = std::make_unique<Machine>(Settings{}, false);
  current_gpu() = 0;
}

std::string complaints() {
  constexpr std::array names{"allocations", "imports", "streams", "events", "graphs", "NCCL comms"};
  const Ledger& ledger = *machine().ledger;
  if (ledger.has_complaint) return ledger.complaint.data();
  for (std::size_t resource = 0; resource < names.size(); ++resource)
    if (const int live = ledger.live[resource]; live != 0)
      return fmt::format("{} {} are left", live, names[resource]);
  return "";
}

std::map<std::string, int> calls() {
  std::map<std::string, int> counts;
  for (const Ledger::Function& function : machine().ledger->functions)
    if (function.name != nullptr) counts[function.name.load()] = function.calls;
  return counts;
}

int allocations() { return machine().ledger->live[static_cast<int>(Resource::memory)]; }

Grid last_grid() {
  machine().synchronize([](int) { return true; });
  const std::scoped_lock lock(machine().mutex);
  return machine().last_grid;
}

}  // namespace tutti::fake_cuda
