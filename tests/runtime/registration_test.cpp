// Which host memory processes access directly.
#include <tutti/tests/runtime/launchers.h>

#include <sys/mman.h>

#include <algorithm>

namespace tutti::test {
namespace {

constexpr std::size_t bytes = 1 << 20;

std::shared_ptr<int> map_pages(int flags = MAP_PRIVATE) {
  void* pages = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
  return {static_cast<int*>(pages), [](int* first) { ::munmap(first, bytes); }};
}

TEST_CASE("registered memory keeps its address and its contents, from every launcher") {
  const auto body = [](Communicator& comm) {
    const auto pages = map_pages();
    const std::span all(pages.get(), bytes / sizeof(int));
    const std::span data = all.subspan(5 * comm.rank(), 200'000);
    std::ranges::fill(all, 1);
    for (const int turn : {1, 2}) {
      // On the second turn, one rank's memory is ordinary.
      const Memory registered =
          comm.register_memory(pages.get(), turn == 2 && comm.rank() == 1 ? 0 : bytes);
      comm.allreduce(data, data);
    }
    require(std::ranges::count(data, 9) == std::ssize(data) && all.back() == 1, "the contents");
  };
  for (const Launcher& launcher : launchers) CHECK_NOTHROW(launcher.run(3, body, modest));
}

// The root cannot read its own buffer, so the data can arrive only if the peer reads it directly.
TEST_CASE("a peer reads allocated and registered memory directly") {
  CHECK_NOTHROW(as_processes.run(
      2,
      [](Communicator& comm) {
        const auto pages = map_pages();
        for (const Memory& memory :
             {comm.allocate(bytes), comm.register_memory(pages.get(), bytes)}) {
          const std::span data = memory.as<int>();
          std::ranges::fill(data, 7 - comm.rank());
          if (comm.rank() == 0) ::mprotect(memory.address(), bytes, PROT_NONE);
          comm.broadcast(data, 0);
          ::mprotect(memory.address(), bytes, PROT_READ | PROT_WRITE);
          require(std::ranges::count(data, 7) == std::ssize(data), "the data");
        }
      },
      modest));
}

TEST_CASE("memory that cannot move to the shared segment is not registered") {
  CHECK_NOTHROW(as_processes.run(
      2,
      [](Communicator& comm) {
        const auto refusal = [&](void* data, std::size_t size) {
          return error_of<UsageError>([&] { std::ignore = comm.register_memory(data, size); });
        };
        const auto pages = map_pages();
        require_in(refusal(pages.get() + 1, 4096), "they are not whole pages");
        require_in(refusal(pages.get(), 100), "they are not whole pages");
        require_in(refusal(map_pages(MAP_SHARED).get(), bytes), "not writable private memory");
        const Memory registered = comm.register_memory(pages.get(), bytes);
        require_in(refusal(pages.get(), bytes), "or they are registered already");
        comm.barrier();
      },
      modest));
}

}  // namespace
}  // namespace tutti::test
