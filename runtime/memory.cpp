#include <tutti/runtime/communicator.h>
#include <tutti/runtime/engine.h>

#include <fmt/core.h>

#include <utility>

namespace tutti {

Memory::Memory(std::size_t size) : Memory(make_cpu_engine(), size) {}

Memory::Memory(std::shared_ptr<Engine> engine, std::size_t size)
    : engine_(std::move(engine)), bytes_(engine_->allocate(size)), size_(size) {}

void Memory::write(std::size_t offset, std::span<const std::byte> from) const {
  if (!from.empty()) engine_->copy(checked(offset, from.size()), from.data(), from.size());
}

void Memory::read(std::size_t offset, std::span<std::byte> to) const {
  if (!to.empty()) engine_->copy(to.data(), checked(offset, to.size()), to.size());
}

std::byte* Memory::checked(std::size_t offset, std::size_t bytes) const {
  if (offset > size_ || bytes > size_ - offset)
    throw UsageError(fmt::format("{} bytes at offset {} do not fit in {}", bytes, offset, size_));
  return address() + offset;
}

}  // namespace tutti
