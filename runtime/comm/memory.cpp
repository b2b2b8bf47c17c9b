// Implements the public Memory class on top of an Allocator.
#include <tutti/runtime/communicator.h>
#include <tutti/runtime/memory/allocator.h>

#include <fmt/core.h>

#include <utility>

namespace tutti {

Memory::Memory(std::size_t size)
    : allocator_(make_host_allocator()), bytes_(allocator_->allocate(size)), size_(size) {}

Memory::Memory(std::shared_ptr<Allocator> allocator, std::shared_ptr<std::byte> bytes,
               std::size_t size)
    : allocator_(std::move(allocator)), bytes_(std::move(bytes)), size_(size) {}

void Memory::write(std::size_t offset, std::span<const std::byte> from) const {
  if (!from.empty())
    allocator_->copy(checked_address(offset, from.size()), from.data(), from.size());
}

void Memory::read(std::size_t offset, std::span<std::byte> to) const {
  if (!to.empty()) allocator_->copy(to.data(), checked_address(offset, to.size()), to.size());
}

std::byte* Memory::checked_address(std::size_t offset, std::size_t bytes) const {
  if (offset > size_ || bytes > size_ - offset)
    throw UsageError(fmt::format("{} bytes at offset {} do not fit in {}", bytes, offset, size_));
  return address() + offset;
}

}  // namespace tutti
