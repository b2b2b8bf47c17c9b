// The ways to start CPU ranks, for tests that must pass under each of them.
#pragma once

#include <tutti/tests/support/backend_config.h>
#include <tutti/tests/support/local_transport.h>
#include <tutti/tests/support/testing.h>

#include <sys/mman.h>

#include <array>
#include <atomic>

namespace tutti::test {

/// Options that limit each rank's shared host memory to 1 GiB.
inline const CommunicatorOptions small_shm_options{.shared_bytes = 1 << 30};

/// One way to start ranks. A CHECK that fails in a forked rank does not reach the test process, so
/// a rank's body must use `require`, whose exception the launcher rethrows.
struct Launcher {
  const char* name;
  void (*run)(int, const RankBody&, const CommunicatorOptions&);
};

inline constexpr Launcher thread_launcher{"threads", Communicator::threads};
inline constexpr Launcher process_launcher{"processes", Communicator::processes};
inline constexpr Launcher transport_launcher{
    "messages", [](int ranks, const RankBody& body, const CommunicatorOptions& options) {
      run_on_mpi_backend(ranks, options, body);
    }};

inline constexpr Launcher hosts_launcher{"hosts", run_on_two_hosts<TransportKind::tagged>};
inline constexpr Launcher plain_hosts_launcher{"hosts-plain",
                                               run_on_two_hosts<TransportKind::plain>};

/// Forks the ranks, then bootstraps a second communicator with Communicator::from_allgather.
inline constexpr Launcher allgather_launcher{
    "allgather", [](int ranks, const RankBody& body, const CommunicatorOptions& options) {
      const auto join = [&](Communicator& first) {
        Communicator second = Communicator::from_allgather(
            first.rank(), ranks, [&](auto own, auto all) { first.exchange(own, all); }, options);
        body(second);
      };
      Communicator::processes(ranks, join, small_shm_options);
    }};

inline constexpr std::array one_host_launchers{thread_launcher, process_launcher,
                                               transport_launcher, allgather_launcher};
inline constexpr std::array all_launchers{thread_launcher,    process_launcher,
                                          transport_launcher, allgather_launcher,
                                          hosts_launcher,     plain_hosts_launcher};

/// Returns a counter in memory that forked ranks share with the test.
inline std::shared_ptr<std::atomic<int>> make_shared_counter() {
  void* page = ::mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  return {new (page) std::atomic<int>, [](void* memory) { ::munmap(memory, 1); }};
}

/// Throws a ProgramError unless `text` contains `part`.
inline void require_contains(const std::string& text, const std::string& part,
                             SourceLocation where = SourceLocation::current()) {
  require(text == Containing(part), "'" + part + "' is not in: " + text, where);
}

}  // namespace tutti::test
