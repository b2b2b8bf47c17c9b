// The Allocator for host memory. Processes that communicate through shared memory allocate from
// their ShmSegment. Without a segment, memory comes from the heap, and registration does nothing.
#include <tutti/runtime/memory/allocator.h>
#include <tutti/runtime/memory/heap.h>
#include <tutti/runtime/memory/shm_segment.h>

#include <cstring>
#include <utility>

namespace tutti {
namespace {

class HostAllocator final : public Allocator {
 public:
  explicit HostAllocator(std::shared_ptr<ShmSegment> segment) : segment_(std::move(segment)) {}

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    return segment_ ? segment_->allocate(bytes) : allocate_buffer(bytes);
  }

  std::shared_ptr<std::byte> register_memory(std::byte* data, std::size_t bytes) override {
    if (segment_ && bytes > 0) return segment_->register_memory(data, bytes);
    return {std::shared_ptr<std::byte>(), data};
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }

 private:
  std::shared_ptr<ShmSegment> segment_;
};

}  // namespace

std::shared_ptr<Allocator> make_host_allocator(std::shared_ptr<ShmSegment> segment) {
  return std::make_shared<HostAllocator>(std::move(segment));
}

}  // namespace tutti
