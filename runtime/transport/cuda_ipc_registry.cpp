#include <tutti/dsl/support/index.h>
#include <tutti/runtime/transport/cuda_ipc_registry.h>

#include <algorithm>
#include <tuple>

namespace tutti::cuda {
namespace {

// The table has a version that counts all changes, then the entries, and then the mappings.
constexpr std::size_t version_bytes = 64;

}  // namespace

IpcRegistry::IpcRegistry(ShmBootstrap& bootstrap, Gpu gpu)
    : gpu_(gpu),
      rank_(bootstrap.rank()),
      ranks_(bootstrap.ranks()),
      table_(bootstrap.allocate_shared(version_bytes + (sizeof(Entry) + sizeof(Mapping) * ranks_) *
                                                           ranks_ * max_regions)),
      regions_(max_regions),
      imports_(regions_.size() * ranks_) {}

std::atomic<std::uint64_t>& IpcRegistry::version() const {
  return *reinterpret_cast<std::atomic<std::uint64_t>*>(table_.get());
}

IpcRegistry::Entry& IpcRegistry::entry(int owner, int index) const {
  return reinterpret_cast<Entry*>(table_.get() + version_bytes)[owner * max_regions + index];
}

IpcRegistry::Mapping& IpcRegistry::mapping(int owner, int index, int peer) const {
  return reinterpret_cast<Mapping*>(
      &entry(ranks_, 0))[(owner * max_regions + index) * ranks_ + peer];
}

bool IpcRegistry::is_full() const { return std::ranges::find(regions_, nullptr) == regions_.end(); }

int IpcRegistry::add(const std::shared_ptr<DeviceRegion>& region) {
  auto found = std::ranges::find(regions_, region);
  if (found != regions_.end()) return static_cast<int>(found - regions_.begin());
  found = std::ranges::find(regions_, nullptr);
  if (found == regions_.end()) return none;
  const auto index = static_cast<int>(found - regions_.begin());
  entry(rank_, index).handle = gpu_.export_memory(region->allocation.get());
  *found = region;
  next_generation(index);
  return index;
}

void IpcRegistry::next_generation(int index) {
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

void IpcRegistry::open_new_regions() {
  const std::uint64_t current = version().load();
  if (current == seen_version_) return;
  follow_peers(/*closes=*/false);
  seen_version_ = current;
}

void IpcRegistry::follow_peers(bool closes) {
  for (int owner = 0; owner < ranks_; ++owner)
    for (int index = 0; owner != rank_ && index < max_regions; ++index) {
      const std::uint64_t generation = entry(owner, index).generation.load();
      if (generation == 0) break;  // Entries are taken from the front.
      Mapping& own = mapping(owner, index, rank_);
      Owned& import = imports_[owner * max_regions + index];
      const bool is_retired = generation % 2 == 0;
      if (own.generation.load() == generation || (is_retired && import && !closes)) continue;
      import = is_retired ? nullptr : gpu_.import_memory(entry(owner, index).handle, owner);
      own.address = import.get();
      own.generation.store(generation);
    }
}

void IpcRegistry::reclaim() {
  for (int index = 0; index < max_regions; ++index)
    if (regions_[index] && regions_[index]->is_released && is_live(index)) next_generation(index);
  follow_peers(/*closes=*/true);
  for (int index = 0; index < max_regions; ++index)
    if (regions_[index] && !is_live(index) && is_acknowledged(index)) regions_[index] = nullptr;
}

bool IpcRegistry::has_released_regions() const {
  return std::ranges::any_of(regions_,
                             [](const auto& region) { return region && region->is_released; });
}

bool IpcRegistry::has_pending_changes() const {
  for (int index = 0; index < max_regions; ++index)
    if (regions_[index] && !is_acknowledged(index)) return true;
  return has_released_regions();
}

void IpcRegistry::leak() { std::ignore = std::make_unique<decltype(regions_)>(regions_).release(); }

}  // namespace tutti::cuda
