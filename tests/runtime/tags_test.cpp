// Tests messages with tags, and receives from any rank.
#include <tutti/tests/runtime/launchers.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace tutti::test {
namespace {

void run_on_each_launcher(int ranks, const std::function<void(Communicator&)>& body) {
  for (const Launcher& launcher : {thread_launcher, process_launcher, hosts_launcher}) {
    INFO(std::string(launcher.name));
    CHECK_NOTHROW(launcher.run(ranks, body, {.shared_bytes = 1 << 30}));
  }
}

TEST_CASE("messages of one tag keep their order, and other tags pass them") {
  constexpr int ranks = 3;
  constexpr std::array counts{0, 1, 9, 5'000, 70'000};  // Indexed by tag.
  constexpr int tags = counts.size();
  run_on_each_launcher(ranks, [&](Communicator& comm) {
    std::mt19937 random(comm.rank());
    // Each rank sends three messages with each tag to each rank, itself included.
    const auto for_each_message = [&](auto visit) {
      std::vector<int> order(static_cast<std::size_t>(3 * ranks * tags));
      std::iota(order.begin(), order.end(), 0);
      std::ranges::shuffle(order, random);
      std::array<std::array<int, tags>, ranks> numbers{};
      for (const int index : order) {
        const int peer = index % ranks;
        const int tag = index / ranks % tags;
        visit(peer, tag, numbers[peer][tag]++);
      }
    };
    const auto message = [&](int sender, int tag, int number) {
      return std::vector(counts[tag], 100 * sender + 10 * tag + number);
    };
    std::vector<std::vector<int>> sent;
    std::vector<AsyncRequest> sends;
    for_each_message([&](int peer, int tag, int number) {
      sent.push_back(message(comm.rank(), tag, number));
      sends.push_back(comm.igroup({P2pOp::send(sent.back(), peer, tag)}));
    });
    for_each_message([&](int peer, int tag, int number) {
      std::vector received(counts[tag], -1);
      comm.group({P2pOp::recv(received, peer, tag)});
      require(received == message(peer, tag, number), "a receive got the wrong message");
    });
    for (const AsyncRequest& request : sends) request.wait();
  });
}

TEST_CASE("a receive from any rank takes only its tag, and reports the sender") {
  run_on_each_launcher(4, [](Communicator& comm) {
    std::vector data(20'000, comm.rank());
    if (comm.rank() != 0) {
      const std::array other{-comm.rank()};
      return comm.group({P2pOp::send(other, 0, /*tag=*/1), P2pOp::send(data, 0, /*tag=*/2)});
    }
    std::vector<int> sources(3, -1);
    for (int& source : sources) {
      comm.group({P2pOp::recv_any(data, &source, /*tag=*/2)});
      require(data == std::vector(data.size(), source), "the data is not that of the source");
    }
    std::ranges::sort(sources);
    require(sources == std::vector{1, 2, 3}, "a sender is missing");
    // The senders may have left by now.
    for (int& source : sources) {
      comm.group({P2pOp::recv_any(std::span(data).first(1), &source, /*tag=*/1)});
      require(data[0] == -source, "the data is not that of the source");
    }
  });
}

}  // namespace
}  // namespace tutti::test
