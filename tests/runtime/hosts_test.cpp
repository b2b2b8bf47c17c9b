// Tests communicators that span several hosts, and how a plan reaches its ranks.
#include <tutti/programs/registry.h>
#include <tutti/tests/runtime/gpu_floats.h>
#include <tutti/tests/support/schedules.h>

#include <set>
#include <thread>

namespace tutti::test {
namespace {

TEST_CASE("across hosts, only the data that must cross the network does") {
  for (const auto run :
       {run_on_two_hosts<TransportKind::tagged>, run_on_two_hosts<TransportKind::plain>})
    run(6,
        [](Communicator& comm) {
          constexpr int count = 120'000;
          check_allreduce(comm, count);
          const std::vector<float> probe(count);
          CHECK(comm.backend() == Backend::mpi);
          CHECK(comm.choice(CollectiveKind::allreduce, probe, {}).reason ==
                Containing("for 2 hosts"));

          std::array<std::int64_t, 2> bytes{};  // To the rank's own host, and to the other.
          const auto add_sent_bytes = [&](int sign) {
            for (int peer = 0; peer < 6; ++peer)
              bytes[(peer % 3 == 1) != (comm.rank() % 3 == 1) ? 1 : 0] +=
                  sign * bytes_sent_to(peer);
          };
          add_sent_bytes(-1);
          check_allreduce(comm, count);
          add_sent_bytes(1);
          std::int64_t crossing = 0;
          for (const auto& [within, across] : comm.exchange(bytes)) crossing += across;
          // Headers and control messages add a little.
          constexpr std::int64_t slack = 20'000;
          CHECK(bytes[0] < slack);
          CHECK(crossing >= 2 * count * 4);
          CHECK(crossing < 2 * count * 4 + slack);
        },
        {});
}

TEST_CASE("a split whose ranks are on one host uses only shared memory") {
  hosts_launcher.run(5,
                     [](Communicator& comm) {
                       Communicator host = comm.split(comm.rank() % 3 == 1 ? 1 : 0);
                       CHECK(host.backend() == Backend::cpu);
                       check_allreduce(host);
                     },
                     {});
}

TEST_CASE("a bad option on one rank of a Transport is an error on all") {
  run_on_transports(2, [](std::unique_ptr<Transport> transport) {
    const CommunicatorOptions options{.max_blocks = transport->rank()};
    CHECK(error_of<UsageError>([&] {
            Communicator::from_transport(std::move(transport), options);
          }) == Containing("max_blocks must be 1 to 256, not 0"));
  });
}

TEST_CASE(
    "with batch_invariant, a sum does not depend on the size of the call or on the position") {
  const auto count_results = [](const Launcher& launcher, bool batch_invariant) {
    std::set<float> results;
    const auto body = [&](Communicator& comm) {
      comm.load(built_in("allreduce_ring", "full:5", {}, {.max_bytes = 4096}));
      // Each order of adding these gives another rounding.
      const float own = std::array{1e8F, 3.3F, -1e8F, 0.7F, 5.1F}[comm.rank()];
      for (const int count : {5, 500, 50'000}) {
        std::vector<float> data(count, own);
        std::vector<float> part(count / 5);
        comm.reducescatter(data, part);
        comm.allreduce(data, data);
        if (comm.rank() == 0) results.insert(data.begin(), data.end());
        for (const float sum : comm.exchange(part.back()))
          if (comm.rank() == 0) results.insert(sum);
      }
    };
    launcher.run(5, body, {.batch_invariant = batch_invariant});
    return results.size();
  };
  for (const Launcher& launcher : {thread_launcher, hosts_launcher}) {
    CHECK(count_results(launcher, true) == 1);
    CHECK(count_results(launcher, false) > 1);
  }
}

TEST_CASE("a job compiles a program once, and waits for that beyond the timeout") {
  static const auto compilations = make_shared_counter();
  static const ProgramEntry oneshot = find_program("allreduce_oneshot");
  const auto body = [](Communicator& comm) {
    // In this forked process, a slow copy of the program hides the original.
    ProgramEntry slow = oneshot;
    slow.function = [](const Topology& topology, const Params& params) {
      ++*compilations;
      std::this_thread::sleep_for(std::chrono::milliseconds(1500));
      return oneshot.function(topology, params);
    };
    register_program(slow);
    check_allreduce(comm);
  };
  CHECK_NOTHROW(process_launcher.run(3, body, {.timeout = std::chrono::seconds(1)}));
  CHECK(*compilations == 1);
}

TEST_CASE("the parts of a plan reach all ranks if they do not fit in rank 0's memory at once") {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:24");
  CHECK(run_seeded(ring, {{.part_count = 24}},
                   {.options = {.shared_bytes = 256 << 10, .staging_bytes = 64 << 10},
                    .launcher = Communicator::processes}) == "");
}

}  // namespace
}  // namespace tutti::test
