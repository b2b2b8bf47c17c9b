// Tests the named collective calls, such as Communicator::allreduce, and how they select a
// schedule.
#include <tutti/compiler/schedule/xml.h>
#include <tutti/tests/runtime/launchers.h>
#include <tutti/tests/support/backend_config.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tools/workload/seeded_data.h>

#include <algorithm>

namespace tutti::test {
namespace {

using Ints = std::vector<int>;

void call_every_collective(Communicator& comm) {
  std::uint64_t seed = 0;
  for (int kind = 0; kind < static_cast<int>(CollectiveKind::custom); ++kind)
    for (const bool in_place : {false, true})
      for (const std::int64_t count : {0, 1, 100, 4099}) {
        const Collective collective(
            static_cast<CollectiveKind>(kind),
            {.ranks = comm.ranks(), .in_place = in_place, .root = kind % comm.ranks()});
        const std::vector<Workload> workloads = every_type_and_op(count);
        const Workload workload = workloads[++seed * 7 % workloads.size()];
        const RankBuffers buffers(comm, collective, workload, (seed / 4 + comm.rank()) % 2 == 0);
        const SeededData data(collective, comm.rank(), workload, seed);
        data.prepare(buffers);
        buffers.call(collective);
        const WrongElements wrong = data.check(buffers);
        require(wrong.count == 0, to_string(collective) + ": " + wrong.first);
      }
}

TEST_CASE(
    "every collective call is correct with every launcher, on unregistered and allocated memory") {
  for (const Launcher& launcher : all_launchers)
    for (const int ranks : {1, 2, 5}) {
      INFO(launcher.name, " ", ranks);
      CHECK_NOTHROW(launcher.run(ranks, call_every_collective,
                                 {.slice_bytes = 4096, .shared_bytes = 1 << 30}));
    }
}

TEST_CASE("each named collective method computes its collective") {
  const auto body = [](Communicator& comm) {
    const int rank = comm.rank();
    const Ints two{10 * rank + 1, 10 * rank + 2};
    Ints one(1);
    Ints pair(2);
    Ints four(4);
    comm.allreduce(two, pair, Op::avg);
    require(pair == Ints{6, 7}, "allreduce");
    comm.broadcast(pair = two, 1);
    require(pair == Ints{11, 12}, "broadcast");
    comm.reduce(two, rank == 0 ? Output(pair) : Output(), 0, Op::prod);
    require(rank != 0 || pair == Ints{11, 24}, "reduce");
    comm.allgather(two, four);
    require(four == Ints{1, 2, 11, 12}, "allgather");
    comm.reducescatter(two, one);
    require(one[0] == 12 + 2 * rank, "reducescatter");
    comm.alltoall(two, pair);
    require(pair == Ints{1 + rank, 11 + rank}, "alltoall");
    comm.gather(one, rank == 1 ? Output(pair) : Output(), 1);
    require(rank != 1 || pair == Ints{12, 14}, "gather");
    comm.scatter(rank == 0 ? Input(two) : Input(), one, 0);
    require(one[0] == 1 + rank, "scatter");
    comm.reshard(layout_of("2x2|2|S(0)"), layout_of("2x2|2|S(1)"), two, pair);
    require(pair == Ints{1 + rank, 11 + rank}, "reshard");
    comm.barrier();
  };
  for (const Launcher& launcher : all_launchers)
    CHECK_NOTHROW(launcher.run(2, body, small_shm_options));
}

TEST_CASE("a communicator with many ranks selects programs that scale") {
  Communicator::threads(33, [](Communicator& comm) {
    Ints own{comm.rank()};
    Ints all(33);
    comm.allgather(own, all);
    comm.reducescatter(all, own);
    comm.allreduce(own, own);
    CHECK(own[0] == 33 * (32 * 33 / 2));
    CHECK(comm.choice(CollectiveKind::allreduce, own, own).schedule == "allreduce_tree");
  });
}

TEST_CASE("split groups ranks by color and orders them by key") {
  const auto body = [](Communicator& comm) {
    const Memory memory = comm.allocate(sizeof(int) * 5000);
    for (int round = 0; round < 3; ++round) {
      Communicator half = comm.split(comm.rank() % 2, -comm.rank());
      require(half.exchange(comm.rank()) == (comm.rank() % 2 == 0 ? Ints{4, 2, 0} : Ints{3, 1}),
              "order");
      const std::span data = memory.as<int>();
      std::ranges::fill(data, comm.rank());
      half.allreduce(data, data);
      require(half.split(half.rank()).ranks() == 1, "a split of a split");
      comm.allreduce(data, data);
      require(std::ranges::count(data, 3 * 6 + 2 * 4) == 5000, "sums");
    }
  };
  for (const Launcher& launcher : all_launchers)
    CHECK_NOTHROW(launcher.run(5, body, small_shm_options));
}

TEST_CASE("a call selects a loaded schedule by collective, root, in-place mode and size") {
  const TemporaryFolder folder;
  const auto save = [&](const char* file, const VerifiedSchedule& schedule) {
    folder.write(file, to_xml(schedule.schedule()));
  };
  save("a.xml", built_in("allreduce_ring", "full:3", {}, {.max_bytes = 1024}));
  save("b.XML", built_in("allreduce_tree", "full:3", {}, {.min_bytes = 1024, .max_bytes = 4096}));
  save("c.xml", built_in("broadcast_chain", "full:3", {"root=2"}, {.max_bytes = 0}));
  save("d.xml", built_in("allreduce_ring", "full:4"));
  folder.write("notes.txt", "no schedule");
  const auto body = [&](Communicator& comm) {
    require(comm.load_folder(folder.path()).size() == 3, "loads");
    const auto choose = [&](CollectiveKind kind, int count, const CallOptions& options) {
      std::array buffers{Ints(count, 1), Ints(count)};
      const Ints& data = buffers[0];
      Ints& output = buffers[options.in_place == false ? 1 : 0];
      comm.call(kind, data, output, options);
      require(output == Ints(count, kind == CollectiveKind::allreduce ? 3 : 1), "result");
      const AlgorithmChoice choice = comm.choice(kind, data, output, options);
      require(choice.is_built_in == choice.reason.starts_with("it is built in"), "is_built_in");
      return replaced(choice.schedule + ": " + choice.reason, folder.path() + "/", "");
    };
    require_contains(choose(CollectiveKind::allreduce, 255, {}),
                     "a.xml: it was loaded for sizes from 0");
    require_contains(choose(CollectiveKind::allreduce, 256, {}),
                     "b.XML: it was loaded for sizes from 1 KiB to 4 KiB");
    require_contains(choose(CollectiveKind::allreduce, 2000, {}),
                     "on 3 ranks; b.XML is for sizes from 1 KiB to 4 KiB; a.xml is for");
    require_contains(choose(CollectiveKind::allreduce, 8, {.in_place = false}),
                     "allreduce_oneshot: it is built in");
    require_contains(choose(CollectiveKind::allreduce, 8, {.in_place = false}),
                     "a.xml is for calls in place");
    require_contains(choose(CollectiveKind::broadcast, 8, {.root = 2}),
                     "c.xml: it was loaded for every size");
    require_contains(choose(CollectiveKind::broadcast, 8, {.root = 1}), "c.xml is for root 2");
    require_contains(error_of<UsageError>([&] { comm.load_folder(folder / "absent"); }),
                     "absent: error: cannot read the folder");
    require_contains(
        error_of<UsageError>([&] { comm.split(comm.rank()).load_folder(folder.path()); }),
        "the folder has no .xml schedule for 1 rank");
  };
  for (const Launcher& launcher : one_host_launchers)
    CHECK_NOTHROW(launcher.run(3, body, small_shm_options));
}

}  // namespace
}  // namespace tutti::test
