// Checks that repeated calls do not allocate, by counting the calls to operator new.
#include <tutti/tests/runtime/launchers.h>
#include <tutti/tests/support/schedules.h>

#include <cstdlib>

namespace {
thread_local int heap_allocations = 0;
}  // namespace

// The replacement operators apply to the whole test program.
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++heap_allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  ++heap_allocations;
  return std::malloc(bytes);
}

namespace tutti::test {
namespace {

TEST_CASE("only the first call of each kind allocates") {
  const auto body = [](Communicator& comm) {
    const Layout rows = layout_of("2x500|2|S(0)");
    const Layout columns = layout_of("2x500|2|S(1)");
    std::vector<float> half(500);
    std::vector<float> other(500);
    std::vector<float> whole(1000);
    for (int round = 0; round < 50; ++round) {
      const int before = heap_allocations;
      comm.allreduce(half, half);
      comm.broadcast(whole, 1);
      comm.allgather(half, whole);
      comm.reducescatter(whole, half);
      comm.alltoall(half, other);
      comm.reshard(rows, columns, half, other);
      comm.barrier();
      require((heap_allocations > before) == (round == 0), "exactly the first round must allocate");
    }
  };
  for (const Launcher& launcher : {thread_launcher, process_launcher})
    CHECK_NOTHROW(launcher.run(2, body, small_shm_options));
}

}  // namespace
}  // namespace tutti::test
