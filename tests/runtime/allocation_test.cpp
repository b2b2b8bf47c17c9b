// Checks that repeated calls do not allocate, by counting the calls to operator new.
#include <tutti/tests/runtime/launchers.h>
#include <tutti/tests/support/schedules.h>

#include <cstdlib>
#include <thread>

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
      const std::array<std::int64_t, 2> counts{round, 500 - round};
      const std::span own = std::span(other).first(counts[comm.rank()]);
      comm.reducescatterv(half, counts, own);
      comm.allgatherv(own, half, counts);
      comm.group({P2pOp::send(half, 1 - comm.rank()), P2pOp::recv(other, 1 - comm.rank())});
      if (round == 1 && comm.rank() == 0)  // Makes the peer sleep in its wait.
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
      comm.barrier();
      require((heap_allocations > before) == (round == 0), "exactly the first round must allocate");
    }
  };
  for (const Launcher& launcher : {thread_launcher, process_launcher})
    CHECK_NOTHROW(launcher.run(2, body, small_shm_options));
}

TEST_CASE("hundreds of reshard plans do not evict each other") {
  Communicator::threads(1, [](Communicator& comm) {
    std::vector<Layout> layouts;
    for (int size = 1; size <= 300; ++size)
      layouts.push_back(layout_of(std::to_string(size) + "|1|R"));
    std::vector<float> data(600);
    for (int round = 0; round < 2; ++round) {
      const int before = heap_allocations;
      for (std::size_t size = 1; const Layout& layout : layouts) {
        comm.reshard(layout, layout, std::span(data).first(size), std::span(data).last(size));
        ++size;
      }
      CHECK((heap_allocations > before) == (round == 0));
    }
  });
}

TEST_CASE("a process neither compiles nor receives the parts of other ranks") {
  // What a ring gives one rank grows with the ranks, and the whole ring with their square.
  const auto allocations_on = [](int ranks) {
    const TemporaryFolder folder;
    built_in("allreduce_ring", "full:" + std::to_string(ranks)).save(folder / "ring.xml");
    const auto count = make_shared_counter();
    const auto body = [&](Communicator& comm) {
      const int before = heap_allocations;
      comm.load(folder / "ring.xml");
      if (comm.rank() == 1) *count = heap_allocations - before;
    };
    process_launcher.run(ranks, body, small_shm_options);
    return count->load();
  };
  CHECK(allocations_on(24) < 5 * allocations_on(6));
}

}  // namespace
}  // namespace tutti::test
