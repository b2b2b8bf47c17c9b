// Tests the errors of sends and receives, uneven collectives and asynchronous calls on the CPU, and
// what happens when a rank is killed or stopped in each kind of call.
#include <tutti/tests/runtime/launchers.h>
#include <tutti/tests/support/schedules.h>

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

namespace tutti::test {
namespace {

using TwoCounts = std::array<std::int64_t, 2>;
using namespace std::chrono_literals;

/// Checks that both ranks get an error that contains `cause`, in `call` or in a barrier after it.
void check_both_fail(const std::function<void(Communicator&, std::span<float>)>& call,
                     const std::string& cause) {
  for (const Launcher& launcher : {thread_launcher, process_launcher, hosts_launcher}) {
    INFO(std::string(launcher.name), ": ", cause);
    const auto body = [&](Communicator& comm) {
      const Memory memory = comm.allocate(1 << 20);
      require_contains(error_of<UsageError>([&] {
                         call(comm, memory.as<float>());
                         comm.barrier();
                       }),
                       cause);
    };
    CHECK_NOTHROW(launcher.run(2, body, {.timeout = 1h, .shared_bytes = 1 << 30}));
  }
}

TEST_CASE("a message whose ends differ in size gives an error that names both") {
  for (const auto& [sent, received] : {std::pair(0, 1), {9, 8}, {8, 200'000}, {200'000, 8}})
    check_both_fail(
        [=](Communicator& comm, std::span<float> data) {
          comm.rank() == 0 ? comm.send(data.first(sent), 1)
                           : comm.irecv(data.first(received), 0).wait();
        },
        "rank 0 sends " + std::to_string(sent) + " f32 elements, but rank 1 receives " +
            std::to_string(received) + " f32 elements");
}

TEST_CASE("ranks that disagree on the counts of an uneven collective all get an error") {
  check_both_fail(
      [](Communicator& comm, std::span<float> data) {
        comm.alltoallv(data.first(9), TwoCounts{1, 1}, data.last(9),
                       TwoCounts{1, 1 - (comm.rank() == 0 ? 1 : 0)});
      },
      "in alltoallv, rank 1 sends 1 f32 elements, but rank 0 receives 0 f32 elements");
  check_both_fail(
      [](Communicator& comm, std::span<float> data) {
        comm.allgatherv(data.first(2), data.last(9), TwoCounts{2 + comm.rank(), 2});
      },
      "in allgatherv, rank 0 sends 2 f32 elements, but rank 1 receives 3 f32 elements");
  check_both_fail(
      [](Communicator& comm, std::span<float> data) {
        const TwoCounts counts{5, 2 + comm.rank()};
        comm.reducescatterv(data.first(9), counts, data.last(counts[comm.rank()]));
      },
      "ranks 0 and 1 call reducescatterv with different counts");
  check_both_fail(
      [](Communicator& comm, std::span<float> data) {
        if (comm.rank() == 0) return comm.allgatherv(data.first(1), data.last(2), TwoCounts{1, 1});
        comm.alltoallv(data.first(2), TwoCounts{1, 1}, data.last(2), TwoCounts{1, 1});
      },
      "rank 0 calls allgatherv, but rank 1 calls alltoallv");
}

TEST_CASE("a bad argument to a call without a plan is an error on all ranks") {
  using Data = std::span<float>;
  const auto check = [](const std::function<void(Communicator&, Data)>& call, const char* cause) {
    check_both_fail(
        [&](Communicator& comm, Data data) {
          if (comm.rank() == 1) call(comm, data);
        },
        std::string("rank 1: ") + cause);
  };
  check([](Communicator& comm, Data data) { comm.send(data, 2); },
        "the destination 2 is not one of the ranks 0 to 1");
  check([](Communicator& comm, Data) { comm.irecv({nullptr, 1, DataType::f32}, 0).wait(); },
        "the receive buffer is a null pointer");
  check([](Communicator& comm, Data data) { comm.send({data.data(), -1, DataType::f32}, 0); },
        "the send buffer cannot have -1 elements");
  check(
      [](Communicator& comm, Data data) {
        comm.alltoallv(data.first(2), TwoCounts{1, 2}, data.last(9), TwoCounts{});
      },
      "the input has 2 elements, but its segment for rank 1 has 2 elements at offset 1");
  check([](Communicator& comm,
           Data data) { comm.ialltoallv(data, TwoCounts{}, data, TwoCounts{}).wait(); },
        "the input and the output of alltoallv overlap");
  check([](Communicator& comm, Data data) { comm.allgatherv({}, data, {}); },
        "the output needs one count for each of 2 ranks, not 0");
  check([](Communicator& comm,
           Data data) { comm.reducescatterv(data.first(9), TwoCounts{1, 2}, data.last(3)); },
        "the output needs 2 elements, not 3");
}

TEST_CASE("a plain Transport carries no send, and says so") {
  transport_launcher.run(2,
                         [](Communicator& comm) {
                           CHECK(error_of<UsageError>([&] { comm.send({}, 1 - comm.rank()); }) ==
                                 Containing("implement TaggedTransport"));
                         },
                         {});
}

TEST_CASE("a timeout reports each rank's last call") {
  for (const Launcher& launcher : {thread_launcher, hosts_launcher}) {
    std::atomic<bool> has_failed = false;
    const auto body = [&](Communicator& comm) {
      std::vector<float> data(8);
      comm.allreduce(data, data);
      comm.barrier();
      while (comm.rank() == 3 && !has_failed) std::this_thread::sleep_for(1ms);
      if (comm.rank() == 3) return;
      // Rank 1 must not time out first. From its host, it cannot see the calls of rank 3.
      if (comm.rank() == 1) std::this_thread::sleep_for(500ms);
      const std::string error = error_of<EnvironmentError>(
          [&] { comm.rank() == 1 ? comm.recv(data, 3) : comm.allreduce(data, data); });
      has_failed = true;
      CHECK(error == Containing("timed out after 1 s: "));
      CHECK(error == Containing("the last call of rank 1 is recv of 8 f32 elements from rank 3"));
      CHECK(error == Containing("the last call of rank 3 is number 5, barrier"));
      CHECK(error ==
            Containing("the last call of ranks 0, 2 is number 6, allreduce (sum of 8 f32"));
    };
    launcher.run(4, body, {.timeout = 1s});
  }
}

TEST_CASE("a rank that aborts ends the waits of its peers, on any host") {
  for (const Launcher& launcher : {process_launcher, hosts_launcher})
    CHECK_NOTHROW(launcher.run(3,
                               [](Communicator& comm) {
                                 if (comm.rank() == 0) return comm.abort();
                                 std::vector<float> data(1);
                                 require_contains(error_of<EnvironmentError>([&] {
                                                    comm.rank() == 1 ? comm.recv(data, 2)
                                                                     : comm.barrier();
                                                  }),
                                                  "rank 0 has aborted the communicator");
                               },
                               {.timeout = 1h}));
}

TEST_CASE("synchronize throws the error of an asynchronous collective") {
  Communicator::threads(2, [](Communicator& comm) {
    if (comm.rank() == 1) return;
    const AsyncRequest request = comm.ibarrier();
    CHECK(error_of<EnvironmentError>([&] { comm.synchronize(); }) == Containing("a peer is lost"));
  });
}

TEST_CASE("a thread that is late for a load gets the timeout of its peer") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  const auto body = [&](Communicator& comm) {
    if (comm.rank() == 1) std::this_thread::sleep_for(300ms);
    CHECK(error_of<EnvironmentError>([&] { comm.load(ring); }) ==
          Containing("timed out after 0.2 s: rank 0 waits for rank 1"));
  };
  Communicator::threads(2, body, {.timeout = 200ms});
}

struct CallKindCase {
  const char* name;
  std::function<void(Communicator&, std::span<float> in, std::span<float> out)> call;
};

/// In each call, all three ranks depend on rank 2, which touches its whole input or output.
std::vector<CallKindCase> every_kind_of_call() {
  using Data = std::span<float>;
  const auto thirds = [](Data data) { return std::vector<std::int64_t>(3, std::ssize(data) / 3); };
  const auto ring = [](const Communicator& comm, Data in, Data out) {
    return std::array{P2pOp::send(in, (comm.rank() + 1) % 3),
                      P2pOp::recv(out, (comm.rank() + 2) % 3)};
  };
  return {
      {"group", [=](Communicator& comm, Data in, Data out) { comm.group(ring(comm, in, out)); }},
      {"igroup",
       [=](Communicator& comm, Data in, Data out) { comm.igroup(ring(comm, in, out)).wait(); }},
      {"iallreduce",
       [](Communicator& comm, Data in, Data out) { comm.iallreduce(in, out).wait(); }},
      {"alltoallv", [=](Communicator& comm, Data in,
                        Data out) { comm.alltoallv(in, thirds(in), out, thirds(in)); }},
      {"allgatherv", [=](Communicator& comm, Data in,
                         Data out) { comm.allgatherv(in.first(in.size() / 3), out, thirds(in)); }},
      {"reducescatterv", [=](Communicator& comm, Data in, Data out) {
         comm.reducescatterv(in, thirds(in), out.first(in.size() / 3));
       }}};
}

/// Returns what a job could leave behind: this process's descriptors and threads, and named shared
/// memory.
std::string list_resources() {
  std::string list;
  for (const char* folder : {"/proc/self/fd", "/proc/self/task", "/dev/shm"})
    for (const auto& entry : std::filesystem::directory_iterator(folder))
      if (const std::string path = entry.path();
          path.starts_with("/proc") || path == Containing("tutti"))
        list += path + ' ';
  return list;
}

/// Repeats the call until rank 2 gets `Signal` in the middle of it. Returns the launcher's error.
template <int Signal>
std::string signal_rank_in(const CallKindCase& kind, std::chrono::duration<double> timeout,
                           const std::string& cause) {
  const auto errors_seen = make_shared_counter();
  const auto body = [&](Communicator& comm) {
    constexpr std::size_t count = 3 << 16;
    const Memory memory = comm.allocate(2 * count * sizeof(float));
    const std::span data = memory.as<float>();
    const pid_t victim = comm.exchange(::getpid())[2];
    const std::string error = error_of<EnvironmentError>([&] {
      for (int call = 0;; ++call) {
        if (call == 2 && comm.rank() == 2) {
          std::signal(SIGSEGV, [](int) { std::raise(Signal); });
          ::mprotect(memory.address(), memory.size(), PROT_NONE);
        }
        kind.call(comm, data.first(count), data.last(count));
      }
    });
    if (error == Containing(cause) && error == Containing("rank 2")) ++*errors_seen;
    ::kill(victim, SIGKILL);
  };
  const std::string before = list_resources();
  std::string error =
      error_of<EnvironmentError>([&] { process_launcher.run(3, body, {.timeout = timeout}); });
  CHECK(*errors_seen == 2);
  CHECK(list_resources() == before);
  CHECK(::waitpid(-1, nullptr, WNOHANG) == -1);
  return error;
}

TEST_CASE("a rank that is killed in any kind of call is named at once, and nothing is left") {
  for (const CallKindCase& kind : every_kind_of_call()) {
    INFO(std::string(kind.name));
    CHECK(signal_rank_in<SIGKILL>(kind, 1h, "a peer is lost") ==
          "error: rank 2 was killed by signal 9");
  }
}

TEST_CASE(
    "a rank that is stopped in any kind of call is named after the timeout, and nothing is left") {
  for (const CallKindCase& kind : every_kind_of_call()) {
    INFO(std::string(kind.name));
    CHECK(signal_rank_in<SIGSTOP>(kind, 400ms, "timed out after 0.4 s") ==
          "error: rank 2 was killed by signal 9");
  }
}

TEST_CASE("a call that all ranks skip is harmless, and one that only some skip is an error") {
  check_both_fail(
      [](Communicator& comm, std::span<float> data) {
        comm.skip_call();
        data[0] = 1;
        comm.allreduce(data.first(1), data.first(1));
        require(data[0] == 2, "the sum is wrong");
        comm.barrier();
        if (comm.rank() == 0) comm.skip_call();
        comm.allreduce(data.first(1), data.first(1));
      },
      "rank 0 calls a collective with invalid arguments, but rank 1 calls allreduce");
}

TEST_CASE("an unexpected message is checked against the receive that claims it") {
  check_both_fail(
      [](Communicator& comm, std::span<float> data) {
        if (comm.rank() == 0)
          return comm.group({P2pOp::send(data.first(9), 1, 1), P2pOp::send(data.first(1), 1, 2)});
        comm.group({P2pOp::recv(data.first(1), 0, 2)});
        comm.group({P2pOp::recv(data.first(8), 0, 1)});
      },
      "rank 0 sends 9 f32 elements, but rank 1 receives 8 f32 elements");
}

TEST_CASE("set_timeout shortens the wait for a receive from any rank") {
  for (const Launcher& launcher : {thread_launcher, process_launcher, hosts_launcher}) {
    const auto body = [](Communicator& comm) {
      std::array<float, 1> data{};
      int source = 0;
      if (comm.rank() == 0) comm.set_timeout(20ms);
      require_contains(
          error_of<EnvironmentError>([&] { comm.group({P2pOp::recv_any(data, &source, 7)}); }),
          "timed out after 0.02 s: rank 0 waits for 1 f32 elements with tag 7 from any rank");
    };
    CHECK_NOTHROW(launcher.run(2, body, {.timeout = 1h, .shared_bytes = 1 << 30}));
  }
}

}  // namespace
}  // namespace tutti::test
