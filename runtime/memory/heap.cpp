#include <tutti/dsl/error.h>
#include <tutti/runtime/memory/heap.h>

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

namespace tutti {
namespace {

constexpr std::size_t line = 64;

[[noreturn]] void fail(std::size_t bytes) {
  throw EnvironmentError(fmt::format("cannot allocate {} bytes of memory", bytes));
}

std::shared_ptr<std::byte> allocate_aligned(std::size_t bytes, std::size_t alignment) {
  void* memory = nullptr;
  if (::posix_memalign(&memory, alignment, std::max<std::size_t>(bytes, 1)) != 0) fail(bytes);
  return {static_cast<std::byte*>(memory), std::free};
}

}  // namespace

std::shared_ptr<std::byte> allocate_zeros(std::size_t bytes) {
  std::size_t room = bytes + line;
  void* memory = std::calloc(room, 1);
  if (memory == nullptr) fail(bytes);
  const std::shared_ptr<void> owner(memory, std::free);
  return {owner, static_cast<std::byte*>(std::align(line, bytes, memory, room))};
}

std::shared_ptr<std::byte> allocate_buffer(std::size_t bytes) {
  constexpr std::size_t huge_page = 2 << 20;
  if (bytes < huge_page) return allocate_aligned(bytes, line);
  std::shared_ptr<std::byte> memory = allocate_aligned(bytes, huge_page);
  ::madvise(memory.get(), bytes, MADV_HUGEPAGE);  // a hint: it may fail
  return memory;
}

}  // namespace tutti
