// Tests Communicator::register_memory on the CPU, and which host memory peers access directly.
#include <tutti/tests/runtime/launchers.h>

#include <sys/mman.h>

#include <algorithm>

namespace tutti::test {
namespace {

constexpr std::size_t mapping_bytes = 1 << 20;

std::shared_ptr<int> map_pages(int flags = MAP_PRIVATE) {
  void* pages =
      ::mmap(nullptr, mapping_bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
  return {static_cast<int*>(pages), [](int* first) { ::munmap(first, mapping_bytes); }};
}

TEST_CASE("registered memory keeps its address and contents with every launcher") {
  const auto body = [](Communicator& comm) {
    const auto pages = map_pages();
    const std::span all(pages.get(), mapping_bytes / sizeof(int));
    const std::span data = all.subspan(5 * comm.rank(), 200'000);
    std::ranges::fill(all, 1);
    for (const int round : {1, 2}) {
      // In the second round, rank 1 leaves its memory unregistered.
      const Memory registered =
          comm.register_memory(pages.get(), round == 2 && comm.rank() == 1 ? 0 : mapping_bytes);
      comm.allreduce(data, data);
    }
    require(std::ranges::count(data, 9) == std::ssize(data) && all.back() == 1, "the contents");
  };
  for (const Launcher& launcher : all_launchers)
    CHECK_NOTHROW(launcher.run(3, body, small_shm_options));
}

// The root cannot read its own buffer, so the data can arrive only if the peer reads it directly.
TEST_CASE("a peer reads allocated and registered memory directly") {
  CHECK_NOTHROW(process_launcher.run(
      2,
      [](Communicator& comm) {
        const auto pages = map_pages();
        for (const Memory& memory :
             {comm.allocate(mapping_bytes), comm.register_memory(pages.get(), mapping_bytes)}) {
          const std::span data = memory.as<int>();
          std::ranges::fill(data, 7 - comm.rank());
          if (comm.rank() == 0) ::mprotect(memory.address(), mapping_bytes, PROT_NONE);
          comm.broadcast(data, 0);
          ::mprotect(memory.address(), mapping_bytes, PROT_READ | PROT_WRITE);
          require(std::ranges::count(data, 7) == std::ssize(data), "the data");
        }
      },
      small_shm_options));
}

TEST_CASE("registering memory that cannot move to the shared segment is an error") {
  CHECK_NOTHROW(process_launcher.run(
      2,
      [](Communicator& comm) {
        const auto usage_error = [&](void* data, std::size_t size) {
          return error_of<UsageError>([&] { std::ignore = comm.register_memory(data, size); });
        };
        const auto pages = map_pages();
        require_contains(usage_error(pages.get() + 1, 4096), "they are not whole pages");
        require_contains(usage_error(pages.get(), 100), "they are not whole pages");
        require_contains(usage_error(map_pages(MAP_SHARED).get(), mapping_bytes),
                         "not writable private memory");
        const Memory registered = comm.register_memory(pages.get(), mapping_bytes);
        require_contains(usage_error(pages.get(), mapping_bytes), "or they are registered already");
        comm.barrier();
      },
      small_shm_options));
}

}  // namespace
}  // namespace tutti::test
