#include <tutti/dsl/support/index.h>
#include <tutti/runtime/transport.h>
#include <tutti/tests/support/local_transport.h>

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

namespace tutti::test {
namespace {

struct LocalRequest {
  Transport::Message message;
  std::shared_ptr<void> memory;
  bool is_done = false;
};

struct LocalNetwork {
  explicit LocalNetwork(int size) : ranks(size) {}

  int ranks;
  std::mutex mutex;
  /// Unmatched sends (index 0) and receives (index 1), keyed by sender and receiver.
  std::map<std::pair<int, int>, std::array<std::deque<std::shared_ptr<LocalRequest>>, 2>> queues;
  std::map<int, std::vector<int>> colors;  // The colors passed to the nth split(), keyed by n.
  std::map<std::pair<int, int>, std::shared_ptr<LocalNetwork>>
      subnetworks;  // Keyed by that n and a color.
};

class LocalTransport final : public Transport {
 public:
  LocalTransport(std::shared_ptr<LocalNetwork> network, int rank)
      : network_(std::move(network)), rank_(rank) {}

  int rank() const override { return rank_; }
  int ranks() const override { return network_->ranks; }

  void start(std::span<const Message> sends, std::span<const Message> receives,
             const std::shared_ptr<void>& memory) override {
    const std::scoped_lock lock(network_->mutex);
    pending_.clear();
    for (const Message& receive : receives) post({receive.peer, rank_}, 1, {receive, memory});
    for (const Message& send : sends) post({rank_, send.peer}, 0, {send, memory});
  }

  std::optional<int> poll() override {
    std::this_thread::yield();
    const std::scoped_lock lock(network_->mutex);
    for (const auto& pending : pending_)
      if (!pending->is_done) return pending->message.peer;
    return std::nullopt;
  }

  std::unique_ptr<Transport> split(int color, int new_rank) override {
    std::unique_lock lock(network_->mutex);
    std::vector<int>& colors = network_->colors[++splits_];
    for (colors.push_back(color); length(colors) < ranks(); lock.lock()) {
      lock.unlock();
      std::this_thread::yield();
    }
    std::shared_ptr<LocalNetwork>& subnetwork = network_->subnetworks[{splits_, color}];
    if (!subnetwork)
      subnetwork =
          std::make_shared<LocalNetwork>(static_cast<int>(std::ranges::count(colors, color)));
    return std::make_unique<LocalTransport>(subnetwork, new_rank);
  }

 private:
  /// Queues a send (`side` 0) or a receive (`side` 1) for `pair`, a sender and a receiver. If both
  /// a send and a receive are then queued, copies the data between the oldest two and completes
  /// them.
  void post(std::pair<int, int> pair, int side, const LocalRequest& pending) {
    auto& [sends, receives] = network_->queues[pair];
    (side == 0 ? sends : receives)
        .push_back(pending_.emplace_back(std::make_shared<LocalRequest>(pending)));
    if (sends.empty() || receives.empty()) return;
    if (sends[0]->message.bytes.size() != receives[0]->message.bytes.size())
      throw InternalError("a send and its receive differ in size");
    std::ranges::copy(sends[0]->message.bytes, receives[0]->message.bytes.begin());
    sends[0]->is_done = receives[0]->is_done = true;
    sends.pop_front();
    receives.pop_front();
  }

  std::shared_ptr<LocalNetwork> network_;
  int rank_;
  int splits_ = 0;
  std::vector<std::shared_ptr<LocalRequest>> pending_;
};

}  // namespace

void run_on_transports(int ranks, const std::function<void(std::unique_ptr<Transport>)>& body) {
  const auto network = std::make_shared<LocalNetwork>(ranks);
  Communicator::threads(ranks, [&](Communicator& thread) {
    body(std::make_unique<LocalTransport>(network, thread.rank()));
  });
}

void run_on_mpi_backend(int ranks, CommunicatorOptions options,
                        const std::function<void(Communicator&)>& body) {
  options.backend = Backend::mpi;
  run_on_transports(ranks, [&](std::unique_ptr<Transport> transport) {
    Communicator communicator = Communicator::from_transport(std::move(transport), options);
    body(communicator);
  });
}

}  // namespace tutti::test
