#include <tutti/dsl/error.h>
#include <tutti/runtime/common/packed_error.h>
#include <tutti/runtime/memory/device_allocator.h>

#include <fmt/core.h>

#include <map>
#include <mutex>
#include <shared_mutex>

namespace tutti::cuda {
namespace {

struct RegionList {
  std::shared_mutex mutex;
  std::map<const std::byte*, std::shared_ptr<DeviceRegion>> by_end;
};

const std::shared_ptr<RegionList>& region_list() {
  static const auto list = std::make_shared<RegionList>();
  return list;
}

class DeviceAllocator final : public Allocator {
 public:
  explicit DeviceAllocator(Gpu gpu) : gpu_(gpu) {}

  OwnedMemory allocate(std::size_t bytes) override {
    const OwnedMemory memory = gpu_.allocate(bytes);
    return add_region(memory, memory.get(), bytes);
  }

  OwnedMemory register_memory(std::byte* data, std::size_t bytes) override {
    if (bytes == 0) return {OwnedMemory(), data};
    const std::span<std::byte> allocation = gpu_.exportable_allocation(data);
    if (allocation.empty() || bytes > allocation.size() - (data - allocation.data()))
      throw UsageError(
          fmt::format("cannot register {} bytes at {}: they are not within one allocation from "
                      "cudaMalloc on GPU {}",
                      bytes, static_cast<void*>(data), gpu_.number()),
          "use Communicator::allocate, or pass the memory unregistered");
    return add_region({OwnedMemory(), allocation.data()}, data, bytes);
  }

  // Memory::read and Memory::write promise to run after all work on the GPU, on any stream. The
  // second synchronization is needed because a copy from the host may return before the data has
  // arrived.
  void copy(void* to, const void* from, std::size_t bytes) override {
    gpu_.synchronize();
    gpu_.copy_async(to, from, bytes, nullptr);
    gpu_.synchronize();
  }

 private:
  OwnedMemory add_region(const OwnedMemory& allocation, std::byte* start, std::size_t bytes) const {
    if (bytes == 0) return allocation;
    const auto region = std::make_shared<DeviceRegion>();
    region->allocation = allocation;
    region->start = start;
    region->bytes = bytes;
    region->gpu = gpu_.number();
    const std::shared_ptr<RegionList>& list = region_list();
    {
      const std::scoped_lock lock(list->mutex);
      const auto next = list->by_end.upper_bound(start);
      if (next != list->by_end.end() && next->second->start < start + bytes)
        throw UsageError(fmt::format(
            "cannot register {} bytes at {}: they overlap memory that is allocated or registered",
            bytes, static_cast<void*>(start)));
      list->by_end[start + bytes] = region;
    }
    return {start, [region, list, gpu = gpu_](std::byte*) {
              // The IpcRegistry keeps an exported region until its peers have unmapped it.
              // Synchronize now, as an immediate cudaFree would have done.
              if (region->is_exported) capture_error([&] { gpu.synchronize(); });
              region->is_released = true;
              const std::scoped_lock lock(list->mutex);
              list->by_end.erase(region->start + region->bytes);
            }};
  }

  Gpu gpu_;
};

}  // namespace

std::shared_ptr<Allocator> make_device_allocator(Gpu gpu) {
  return std::make_shared<DeviceAllocator>(gpu);
}

std::shared_ptr<DeviceRegion> find_region(const void* data, std::size_t bytes) {
  const auto* first = static_cast<const std::byte*>(data);
  RegionList& list = *region_list();
  const std::shared_lock lock(list.mutex);
  const auto found = list.by_end.upper_bound(first);
  if (found == list.by_end.end() || first < found->second->start || first + bytes > found->first)
    return nullptr;
  return found->second;
}

}  // namespace tutti::cuda
