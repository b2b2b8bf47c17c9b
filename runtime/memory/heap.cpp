#include <tutti/dsl/error.h>
#include <tutti/runtime/memory/heap.h>

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

namespace tutti {
namespace {

constexpr std::size_t heap_alignment = 64;

[[noreturn]] void throw_out_of_memory(std::size_t bytes) {
  throw EnvironmentError(fmt::format("cannot allocate {} bytes of memory", bytes));
}

std::shared_ptr<std::byte> allocate_aligned(std::size_t bytes, std::size_t alignment) {
  void* memory = nullptr;
  if (::posix_memalign(&memory, alignment, std::max<std::size_t>(bytes, 1)) != 0)
    throw_out_of_memory(bytes);
  return {static_cast<std::byte*>(memory), std::free};
}

}  // namespace

std::shared_ptr<std::byte> allocate_zeros(std::size_t bytes) {
  std::size_t padded_bytes = bytes + heap_alignment;
  void* memory = std::calloc(padded_bytes, 1);
  if (memory == nullptr) throw_out_of_memory(bytes);
  const std::shared_ptr<void> owner(memory, std::free);
  return {owner, static_cast<std::byte*>(std::align(heap_alignment, bytes, memory, padded_bytes))};
}

std::shared_ptr<std::byte> allocate_buffer(std::size_t bytes) {
  constexpr std::size_t huge_page = 2 << 20;
  if (bytes < huge_page) return allocate_aligned(bytes, heap_alignment);
  std::shared_ptr<std::byte> memory = allocate_aligned(bytes, huge_page);
  ::madvise(memory.get(), bytes, MADV_HUGEPAGE);  // Only a hint, so a failure is ignored.
  return memory;
}

}  // namespace tutti
