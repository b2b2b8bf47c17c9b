#include <tutti/runtime/driver/gpu.h>

#include <map>
#include <mutex>

namespace tutti::cuda {
namespace {

/// Of the whole process, since memory from one communicator may be passed to another.
struct Allocations {
  std::mutex mutex;
  std::map<std::uintptr_t, std::uintptr_t> starts;  // by their ends
};

const std::shared_ptr<Allocations>& allocations() {
  static const auto all = std::make_shared<Allocations>();
  return all;
}

class GpuAllocator final : public Allocator {
 public:
  explicit GpuAllocator(Gpu gpu) : gpu_(gpu) {}

  Owned allocate(std::size_t bytes) override {
    Owned memory = gpu_.allocate(bytes);
    const auto start = reinterpret_cast<std::uintptr_t>(memory.get());
    const std::uintptr_t end = start + bytes;
    if (bytes == 0) return memory;
    const std::shared_ptr<Allocations>& all = allocations();
    Owned listed(memory.get(), [memory, end, all](std::byte*) {
      const std::scoped_lock lock(all->mutex);
      all->starts.erase(end);
    });
    const std::scoped_lock lock(all->mutex);
    all->starts[end] = start;
    return listed;
  }

  // The copy's own stream waits for no other that is non-blocking, and it may return before what it
  // takes from the host has arrived.
  void copy(void* to, const void* from, std::size_t bytes) override {
    gpu_.finish();
    gpu_.copy(to, from, bytes);
    gpu_.finish();
  }

 private:
  Gpu gpu_;
};

}  // namespace

std::shared_ptr<Allocator> make_allocator(Gpu gpu) { return std::make_shared<GpuAllocator>(gpu); }

bool is_open_to_peers(const void* address) {
  const auto place = reinterpret_cast<std::uintptr_t>(address);
  Allocations& all = *allocations();
  const std::scoped_lock lock(all.mutex);
  const auto found = all.starts.upper_bound(place);
  return found != all.starts.end() && found->second <= place;
}

}  // namespace tutti::cuda
