// Tests failure handling on the CPU: the error that each surviving rank gets for mismatched calls,
// timeouts, killed peers and exhausted shared memory.
#include <tutti/runtime/common/opaque_type.h>
#include <tutti/tests/runtime/launchers.h>
#include <tutti/tests/support/schedules.h>

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <thread>

namespace tutti::test {
namespace {

using Floats = std::vector<float>;
using namespace std::chrono_literals;

/// Checks that every rank gets an error that contains `cause`, in `call` or in its next call,
/// without waiting for the timeout.
void check_all_ranks_fail(const RankBody& call, const std::string& cause) {
  const auto body = [&](Communicator& comm) {
    require_contains(error_of<UsageError>([&] {
                       call(comm);
                       comm.barrier();
                     }),
                     cause);
    require_contains(error_of<UsageError>([&] { comm.barrier(); }), cause);
  };
  for (const Launcher& launcher : all_launchers) {
    INFO(launcher.name, ": ", cause);
    CHECK_NOTHROW(launcher.run(2, body, {.timeout = 1h, .shared_bytes = 1 << 30}));
  }
}

TEST_CASE("ranks that disagree on a call get an error that describes both calls") {
  for (const bool is_warmed_up : {false, true}) {
    const auto check = [&](const std::function<void(Communicator&, int, Floats&)>& call,
                           const char* cause) {
      const auto body = [&](Communicator& comm) {
        Floats data(2000);
        for (int as_rank = 0; is_warmed_up && as_rank < 2; ++as_rank) call(comm, as_rank, data);
        call(comm, comm.rank(), data);
      };
      check_all_ranks_fail(body, cause);
    };
    check([](Communicator& comm, int rank,
             Floats& data) { rank == 0 ? comm.allreduce(data, data) : comm.broadcast(data, 0); },
          "rank 0 calls allreduce (sum of 2000 f32 elements per part, in place), but rank 1 calls "
          "broadcast with root 0");
    check([](Communicator& comm, int rank,
             Floats& data) { rank == 0 ? comm.barrier() : comm.allreduce(data, data); },
          "rank 0 calls barrier, but rank 1 calls allreduce");
    check([](Communicator& comm, int rank,
             Floats& data) { comm.broadcast({data.data(), 2000 - rank, DataType::f32}, 0); },
          "but rank 1 calls broadcast with root 0 (sum of 1999 f32");
    check(
        [](Communicator& comm, int rank, Floats& data) {
          comm.broadcast({data.data(), 8, rank == 0 ? DataType::f32 : DataType::i32}, 0);
        },
        "(sum of 8 i32");
    check([](Communicator& comm, int rank,
             Floats& data) { comm.allreduce(data, data, rank == 0 ? Op::sum : Op::max); },
          "but rank 1 calls allreduce (max of");
    // Each rank names itself as the root, so neither receives anything.
    check([](Communicator& comm, int rank,
             Floats& data) { comm.broadcast(std::span(data).first(2), rank); },
          "but rank 1 calls broadcast with root 1");
  }
}

TEST_CASE("ranks that disagree on a schedule all get an error") {
  const std::array schedules{built_in("allreduce_ring", "full:2"),
                             built_in("allreduce_tree", "full:2")};
  check_all_ranks_fail(
      [&](Communicator& comm) {
        const std::array plans{comm.load(schedules[0]), comm.load(schedules[1])};
        Floats data(8);
        comm.run(plans[comm.rank()], data, data);
      },
      "with different plans");
  for (const Launcher& launcher : all_launchers)
    CHECK(error_of<UsageError>([&] {
            launcher.run(
                2, [&](Communicator& comm) { comm.load(schedules[comm.rank()]); },
                small_shm_options);
          }) == Containing("loads a different schedule"));
}

TEST_CASE("ranks that differ in accumulate_in_f32 cannot run a collective") {
  const auto body = [](Communicator& first) {
    CommunicatorOptions options = small_shm_options;
    options.accumulate_in_f32 = first.rank() == 1;
    Communicator second = Communicator::from_allgather(
        first.rank(), 2, [&](auto own, auto all) { first.exchange(own, all); }, options);
    Floats data(8);
    second.allreduce(data, data);
  };
  CHECK(error_of<UsageError>([&] { Communicator::processes(2, body, small_shm_options); }) ==
        Containing("the same accumulate_in_f32"));
}

TEST_CASE("a bad argument on one rank is an error on all") {
  check_all_ranks_fail(
      [](Communicator& comm) {
        Floats data(8);
        comm.broadcast(data, comm.rank() == 1 ? 2 : 0);
      },
      "rank 1: root 2 is not one of the ranks 0 to 1");
}

TEST_CASE(
    "a file that one rank cannot load is an error on all, and the communicator stays usable") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  bool ranks_are_threads = false;
  const auto body = [&](Communicator& comm) {
    const std::string error =
        error_of<UsageError>([&] { comm.rank() == 0 ? comm.load(ring) : comm.load("absent.xml"); });
    // Threads share one load, which uses the argument of the first thread to arrive. So their error
    // may instead be that the arguments differ.
    if (!ranks_are_threads || error != Containing("loads a different schedule"))
      require_contains(error, "absent.xml: error: ");
    require_contains(
        error_of<UsageError>([&] { comm.load_folder(comm.rank() == 0 ? "." : "absent"); }),
        "absent: error: cannot read the folder");
    Floats data(8);
    comm.allreduce(data, data);
  };
  for (const Launcher& launcher : all_launchers) {
    ranks_are_threads = launcher.run == thread_launcher.run;
    CHECK_NOTHROW(launcher.run(2, body, small_shm_options));
  }
}

TEST_CASE("the timeout error names the rank that never made the call") {
  for (const Launcher& launcher : all_launchers) {
    const auto errors_seen = make_shared_counter();
    const auto body = [&](Communicator& comm) {
      Floats data(8);
      comm.allreduce(data, data);
      while (comm.rank() == 1 && *errors_seen == 0) std::this_thread::sleep_for(1ms);
      if (comm.rank() == 1) return;
      const std::string error = error_of<EnvironmentError>([&] { comm.allreduce(data, data); });
      ++*errors_seen;
      require_contains(error, "timed out after 1 s: rank 0");
      require_contains(error, "rank 1");
    };
    CHECK_NOTHROW(launcher.run(2, body, {.timeout = 1s, .shared_bytes = 1 << 30}));
  }
}

TEST_CASE("a rank that is killed in mid-call is named at once, and no result is wrong") {
  const auto errors_seen = make_shared_counter();
  const auto body = [&](Communicator& comm) {
    const Memory memory = comm.allocate(1 << 20);
    const std::span data = memory.as<int>();
    const std::string error = error_of<EnvironmentError>([&] {
      for (int call = 0;; ++call) {
        std::ranges::fill(data, call);
        if (call == 3 && comm.rank() == 2) {
          // The rank is killed as soon as it touches the second half of its buffer.
          std::signal(SIGSEGV, [](int) { std::raise(SIGKILL); });
          ::mprotect(memory.address() + (1 << 19), 1 << 19, PROT_NONE);
        }
        comm.allreduce(data, data);
        require(std::ranges::count(data, 3 * call) == std::ssize(data), "a result is wrong");
      }
    });
    require_contains(error, "a peer is lost: ");
    require_contains(error, "rank 2");
    ++*errors_seen;
  };
  for (const Launcher& launcher : {process_launcher, allgather_launcher})
    CHECK(error_of<EnvironmentError>([&] {
            launcher.run(3, body, {.timeout = 1h, .shared_bytes = 1 << 30});
          }) == "error: rank 2 was killed by signal 9");
  CHECK(*errors_seen == 4);
}

TEST_CASE("a rank that is killed at any moment of a barrier is named") {
  for (int trial = 0; trial < trials(30); ++trial) {
    const auto errors_seen = make_shared_counter();
    const auto body = [&](Communicator& comm) {
      std::signal(SIGALRM, SIG_DFL);
      comm.barrier();
      if (comm.rank() == 1) ::ualarm(200 + 37 * trial % 1000, 0);
      require_contains(error_of<EnvironmentError>([&] {
                         for (;;) comm.barrier();
                       }),
                       "a peer is lost");
      ++*errors_seen;
    };
    CHECK(error_of<EnvironmentError>([&] { process_launcher.run(2, body, small_shm_options); }) ==
          "error: rank 1 was killed by signal 14");
    CHECK(*errors_seen == 1);
  }
}

TEST_CASE("a rank that only sends gets the error in its next call") {
  for (const Launcher& launcher : {thread_launcher, process_launcher})
    for (const bool peer_exits : {false, true})
      CHECK_NOTHROW(launcher.run(
          2,
          [&](Communicator& comm) {
            Floats data(2);
            for (int root = 0; root < 2; ++root) comm.broadcast(data, root);
            if (peer_exits && comm.rank() == 1) return;
            require_contains(
                error_of<Error>([&] {
                  for (int call = 0; call < 2; ++call) comm.broadcast(data, comm.rank());
                }),
                peer_exits ? "a peer is lost" : "but rank 1 calls broadcast with root 1");
          },
          small_shm_options));
}

TEST_CASE("running out of shared memory gives a clear error") {
  const auto body = [](Communicator& comm) {
    // These rounds allocate more than the 160 KiB limit in total, so they succeed only if freed
    // memory is reused. The larger allocation after them also needs the freed blocks to be merged.
    for (int round = 0; round < 8; ++round) {
      const std::array parts{comm.allocate(20'000), comm.allocate(20'000), comm.allocate(20'000)};
      comm.split(0).barrier();
    }
    comm.barrier();
    comm.allocate(120'000);
    require_contains(error_of<EnvironmentError>([&] { comm.allocate(SIZE_MAX); }),
                     "shared memory is too small: rank ");
    Floats data(100'000);
    require_contains(error_of<EnvironmentError>([&] { comm.allreduce(data, data); }),
                     "shared memory is too small: rank 0 needs");
  };
  CHECK_NOTHROW(allgather_launcher.run(2, body, {.shared_bytes = 160 << 10}));

  const auto limited = [](Communicator& first) {
    const rlimit limit{1000, 1000};
    ::setrlimit(RLIMIT_FSIZE, &limit);
    const auto allgather = [&](auto own, auto all) { first.exchange(own, all); };
    require_contains(error_of<EnvironmentError>(
                         [&] { Communicator::from_allgather(first.rank(), 2, allgather); }),
                     "shared memory is too small: 2 ranks can share only 1000 bytes");
  };
  CHECK_NOTHROW(process_launcher.run(2, limited, small_shm_options));
}

TEST_CASE("a forked child of a rank may destroy the communicator and memory that it inherits") {
  const auto body = [](Communicator& first) {
    std::optional<Communicator> comm = first.split(0);
    std::optional<Memory> memory = comm->allocate(1 << 16);
    const std::span data = memory->as<int>();
    std::ranges::fill(data, 1);
    const pid_t child = ::fork();
    if (child == 0) {
      memory.reset();
      comm.reset();
      ::_exit(0);
    }
    ::waitpid(child, nullptr, 0);
    std::this_thread::sleep_for(comm->rank() * 20ms);
    comm->allreduce(data, data);
    require(std::ranges::count(data, 2) == std::ssize(data), "the sum");
  };
  CHECK_NOTHROW(process_launcher.run(2, body, small_shm_options));
}

TEST_CASE("shared memory has no name, and only its owner may open it") {
  const auto count_segments = [] {
    int segments = 0;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      std::error_code closed;
      if (!std::filesystem::read_symlink(entry, closed).string().starts_with("/memfd:tutti"))
        continue;
      struct stat status{};
      ::stat(entry.path().c_str(), &status);
      require(status.st_nlink == 0 && (status.st_mode & 0777) == 0600,
              "the segment has a name or is open to other users");
      ++segments;
    }
    return segments;
  };
  CHECK_NOTHROW(allgather_launcher.run(
      2, [&](Communicator&) { require(count_segments() == 2, "segments"); }, small_shm_options));
  CHECK(count_segments() == 0);
}

/// Installs a seccomp filter that applies `action` to the system calls in `calls`, and
/// `default_action` to all others.
void install_seccomp_filter(std::initializer_list<unsigned> calls, unsigned action,
                            unsigned default_action) {
  std::vector<sock_filter> code{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const unsigned call : calls)
    code.insert(code.end(), {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                             BPF_STMT(BPF_RET | BPF_K, action)});
  code.push_back(BPF_STMT(BPF_RET | BPF_K, default_action));
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  require(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
          "there is no seccomp");
}

TEST_CASE("unregistered buffers need no process_vm_readv") {
  if (::prctl(PR_GET_SECCOMP) < 0) {
    MESSAGE("SKIPPED: there is no seccomp");
    return;
  }
  const auto body = [](Communicator& comm) {
    install_seccomp_filter({SYS_process_vm_readv, SYS_process_vm_writev}, SECCOMP_RET_ERRNO | EPERM,
                           SECCOMP_RET_ALLOW);
    Floats data(1 << 20, 1);
    comm.allreduce(data, data);
    require(data == Floats(1 << 20, 2), "the sum");
  };
  CHECK_NOTHROW(allgather_launcher.run(2, body, small_shm_options));
}

TEST_CASE("a process that stays stopped is killed and named, and one that continues is not") {
  const auto stop_rank_0 = [](bool is_continued) {
    const auto has_continued = make_shared_counter();
    Communicator::processes(2,
                            [=](Communicator& comm) {
                              const pid_t stopped = comm.exchange(::getpid())[0];
                              if (comm.rank() == 0) {
                                std::raise(SIGSTOP);
                                *has_continued = 1;
                              }
                              while (is_continued && *has_continued == 0) {
                                std::this_thread::sleep_for(std::chrono::milliseconds(5));
                                ::kill(stopped, SIGCONT);
                              }
                            },
                            {.timeout = std::chrono::milliseconds(is_continued ? 60'000 : 500)});
  };
  CHECK(error_of<EnvironmentError>([&] { stop_rank_0(false); }) ==
        "error: rank 0 was stopped for more than 0.5 s, so it was killed");
  CHECK(::waitpid(-1, nullptr, WNOHANG) == -1);
  CHECK_NOTHROW(stop_rank_0(true));
}

TEST_CASE("ranks that move different opaque types get an error that names both") {
  const auto error_with = [](const Launcher& launcher, auto call) {
    return error_of<UsageError>([&] {
      launcher.run(
          2,
          [&](Communicator& comm) {
            std::array<std::uint8_t, 4> bytes{};
            const DataType type = opaque_type_named(comm.rank() == 0 ? "f8e8m0fnu" : "f8e4m3fnuz");
            call(comm, Output(bytes.data(), 2, type), Output(&bytes[2], 2, type));
            comm.barrier();
          },
          small_shm_options);
    });
  };
  for (const Launcher& launcher : {thread_launcher, hosts_launcher})
    for (const std::string& error :
         {error_with(launcher,
                     [](Communicator& comm, Output in, Output out) { comm.alltoall(in, out); }),
          error_with(launcher, [](Communicator& comm, Output data, Output) {
            comm.rank() == 0 ? comm.send(data, 1) : comm.recv(data, 0);
          })}) {
      CHECK(error == Containing("f8e8m0fnu"));
      CHECK(error == Containing("f8e4m3fnuz"));
    }
  const auto reduce = [](Communicator& comm) {
    std::uint16_t number = 0;
    const Output data(&number, 1, opaque_type_named("u16"));
    comm.allreduce(data, data);
  };
  CHECK(error_of<UsageError>([&] { Communicator::threads(1, reduce); }) ==
        Containing("cannot reduce u16 with sum"));
}

TEST_CASE("a backend or a collective that is no enumerator is refused") {
  // NOLINTBEGIN(*EnumCastOutOfRange)
  const auto call = [](Communicator& comm) { comm.call(CollectiveKind{42}, {}, {}); };
  CHECK(error_of<UsageError>([&] { Communicator::threads(1, call, {Backend{42}}); }) ==
        Containing("42 is not a value of Backend"));
  CHECK(error_of<UsageError>([&] { Communicator::threads(1, call); }) ==
        Containing("42 is not a value of CollectiveKind"));
  // NOLINTEND(*EnumCastOutOfRange)
}

}  // namespace
}  // namespace tutti::test
