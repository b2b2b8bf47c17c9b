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
    return segment_ ? segment_->allocate(bytes) : cpu::allocate_buffer(bytes);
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
