#include <tutti/dsl/support/index.h>
#include <tutti/runtime/transport/cuda_ipc_registry.h>

#include <algorithm>

namespace tutti::cuda {
namespace {

// The shared table holds a version counter, then the entries, and then the mappings. An owner
// increments the counter whenever it changes an entry's generation, so that peers can skip scanning
// an unchanged table. The counter has a cache line to itself.
constexpr std::size_t version_counter_bytes = 64;

}  // namespace

IpcRegistry::IpcRegistry(ShmBootstrap& bootstrap, Gpu gpu)
    : gpu_(gpu),
      rank_(bootstrap.rank()),
      ranks_(bootstrap.ranks()),
      table_(bootstrap.allocate_shared(version_counter_bytes +
                                       (sizeof(RegionEntry) + sizeof(Mapping) * ranks_) * ranks_ *
                                           max_regions)),
      regions_(max_regions),
      imports_(regions_.size() * ranks_),
      thread_([this](const std::stop_token& token) { run_background_thread(token); }) {}

std::atomic<std::uint64_t>& IpcRegistry::version() const {
  return *reinterpret_cast<std::atomic<std::uint64_t>*>(table_.get());
}

IpcRegistry::RegionEntry& IpcRegistry::entry(int owner, int index) const {
  return reinterpret_cast<RegionEntry*>(table_.get() +
                                        version_counter_bytes)[owner * max_regions + index];
}

IpcRegistry::Mapping& IpcRegistry::mapping(int owner, int index, int peer) const {
  return reinterpret_cast<Mapping*>(
      &entry(ranks_, 0))[(owner * max_regions + index) * ranks_ + peer];
}

bool IpcRegistry::is_full() const {
  const std::scoped_lock lock(regions_mutex_);
  return std::ranges::find(regions_, nullptr) == regions_.end();
}

int IpcRegistry::add(const std::shared_ptr<DeviceRegion>& region) {
  const std::scoped_lock lock(regions_mutex_);
  auto found = std::ranges::find(regions_, region);
  if (found != regions_.end()) return static_cast<int>(found - regions_.begin());
  found = std::ranges::find(regions_, nullptr);
  if (found == regions_.end()) return none;
  const auto index = static_cast<int>(found - regions_.begin());
  entry(rank_, index).handle = gpu_.export_memory(region->allocation.get());
  region->is_exported = true;
  *found = region;
  increment_generation(index);
  return index;
}

void IpcRegistry::increment_generation(int index) {
  ++entry(rank_, index).generation;
  ++version();
}

bool IpcRegistry::is_acknowledged(int index) const {
  const std::uint64_t generation = entry(rank_, index).generation.load();
  for (int peer = 0; peer < ranks_; ++peer)
    if (peer != rank_ && mapping(rank_, index, peer).generation.load() != generation) return false;
  return true;
}

bool IpcRegistry::is_mapped(int index) const {
  for (int peer = 0; peer < ranks_; ++peer)
    if (peer != rank_ && mapping(rank_, index, peer).address == nullptr) return false;
  return true;
}

std::byte* IpcRegistry::address_on(int peer, int index, const std::byte* data) const {
  return mapping(rank_, index, peer).address + (data - regions_[index]->allocation.get());
}

void IpcRegistry::run_background_thread(const std::stop_token& token) {
  error_ = capture_error([&] {
    Gpu::open(gpu_.number());
    for (; !token.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(4)))
      progress();
  });
  has_thread_ended_ = true;
}

void IpcRegistry::progress() {
  const std::scoped_lock lock(progress_mutex_);
  retire_released();
  if (const std::uint64_t current = version().load(); current != seen_version_) {
    update_peer_mappings();
    seen_version_ = current;
  }
  free_closed();
}

void IpcRegistry::retire_released() {
  const std::scoped_lock lock(regions_mutex_);
  for (int index = 0; index < max_regions; ++index)
    if (regions_[index] && regions_[index]->is_released && is_live(index))
      increment_generation(index);
}

void IpcRegistry::update_peer_mappings() {
  for (int owner = 0; owner < ranks_; ++owner)
    for (int index = 0; owner != rank_ && index < max_regions; ++index) {
      const std::uint64_t generation = entry(owner, index).generation.load();
      if (generation == 0) break;  // Entries fill from index 0, so the rest are unused.
      Mapping& own = mapping(owner, index, rank_);
      if (own.generation.load() == generation) continue;
      OwnedMemory& import = imports_[owner * max_regions + index];
      import =
          generation % 2 == 0 ? nullptr : gpu_.import_memory(entry(owner, index).handle, owner);
      own.address = import.get();
      own.generation.store(generation);
    }
}

void IpcRegistry::free_closed() {
  // Declared first, so that the regions are freed after the lock is released.
  std::vector<std::shared_ptr<DeviceRegion>> closed;
  const std::scoped_lock lock(regions_mutex_);
  for (int index = 0; index < max_regions; ++index)
    if (regions_[index] && !is_live(index) && is_acknowledged(index))
      closed.push_back(std::move(regions_[index]));
}

void IpcRegistry::unmap() {
  thread_ = {};
  imports_.clear();
}

bool IpcRegistry::has_released_regions() const {
  const std::scoped_lock lock(regions_mutex_);
  return std::ranges::any_of(regions_,
                             [](const auto& region) { return region && region->is_released; });
}

bool IpcRegistry::has_pending_changes() const {
  const std::scoped_lock lock(progress_mutex_, regions_mutex_);
  for (int index = 0; index < max_regions; ++index)
    if (regions_[index] && (regions_[index]->is_released || !is_acknowledged(index))) return true;
  return false;
}

void IpcRegistry::leak() {
  for (const auto& region : regions_)
    if (region) cuda::leak(region->allocation);
}

}  // namespace tutti::cuda
