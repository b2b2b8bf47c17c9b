#include <tutti/dsl/support/index.h>
#include <tutti/tests/support/local_transport.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

namespace tutti::test {
namespace {

thread_local std::map<int, std::int64_t> sent_bytes;  // Keyed by peer.

struct LocalMessage {
  std::span<std::byte> bytes;
  std::shared_ptr<void> memory;
  std::atomic<bool> is_done = false;
};

struct LocalNetwork {
  LocalNetwork(int size, TransportKind transport_kind) : ranks(size), kind(transport_kind) {}

  int ranks;
  TransportKind kind;
  std::mutex mutex;
  /// Unmatched sends (index 0) and receives (index 1), keyed by sender, receiver and tag.
  std::map<std::array<int, 3>, std::array<std::deque<std::shared_ptr<LocalMessage>>, 2>> queues;
  std::map<int, std::vector<int>> colors;  // The colors passed to the nth split(), keyed by n.
  std::map<std::pair<int, int>, std::shared_ptr<LocalNetwork>>
      subnetworks;  // Keyed by that n and a color.
};

std::unique_ptr<Transport> make_local_transport(std::shared_ptr<LocalNetwork> network, int rank);

class LocalTransport final : public TaggedTransport {
 public:
  LocalTransport(std::shared_ptr<LocalNetwork> network, int rank)
      : network_(std::move(network)), rank_(rank) {}

  int rank() const override { return rank_; }
  int ranks() const override { return network_->ranks; }
  bool is_thread_safe() const override { return true; }

  std::unique_ptr<Request> send(const Message& message, int tag,
                                const std::shared_ptr<void>& memory) override {
    sent_bytes[message.peer] += std::ssize(message.bytes);
    return post({rank_, message.peer, tag}, 0, message.bytes, memory);
  }

  std::unique_ptr<Request> receive(const Message& message, int tag,
                                   const std::shared_ptr<void>& memory) override {
    return post({message.peer, rank_, tag}, 1, message.bytes, memory);
  }

  std::optional<int> probe(int tag) override {
    const std::scoped_lock lock(network_->mutex);
    for (int peer = 0; peer < ranks(); ++peer)
      if (!network_->queues[{peer, rank_, tag}][0].empty()) return peer;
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
      subnetwork = std::make_shared<LocalNetwork>(
          static_cast<int>(std::ranges::count(colors, color)), network_->kind);
    return make_local_transport(subnetwork, new_rank);
  }

 private:
  struct LocalRequest final : Request {
    bool test() override { return message->is_done; }

    std::shared_ptr<LocalMessage> message;
  };

  /// Queues a send (`side` 0) or a receive (`side` 1). If both a send and a receive are then
  /// queued, copies the data between the oldest two and completes them.
  std::unique_ptr<Request> post(const std::array<int, 3>& key, int side, std::span<std::byte> bytes,
                                const std::shared_ptr<void>& memory) {
    auto request = std::make_unique<LocalRequest>();
    request->message = std::make_shared<LocalMessage>(bytes, memory);
    const std::scoped_lock lock(network_->mutex);
    network_->queues[key][side].push_back(request->message);
    auto& [sends, receives] = network_->queues[key];
    if (sends.empty() || receives.empty()) return request;
    const std::size_t sent = sends[0]->bytes.size();
    const std::size_t room = receives[0]->bytes.size();
    if (network_->kind == TransportKind::plain ? sent != room : sent > room)
      throw InternalError("a send and its receive differ in size");
    std::ranges::copy(sends[0]->bytes, receives[0]->bytes.begin());
    sends[0]->is_done = receives[0]->is_done = true;
    sends.pop_front();
    receives.pop_front();
    return request;
  }

  std::shared_ptr<LocalNetwork> network_;
  int rank_;
  int splits_ = 0;
};

/// Hides the tags of a LocalTransport.
class PlainTransport final : public Transport {
 public:
  PlainTransport(std::shared_ptr<LocalNetwork> network, int rank)
      : inner_(std::move(network), rank) {}

  int rank() const override { return inner_.rank(); }
  int ranks() const override { return inner_.ranks(); }
  bool is_thread_safe() const override { return true; }

  void start(std::span<const Message> sends, std::span<const Message> receives,
             const std::shared_ptr<void>& memory) override {
    inner_.start(sends, receives, memory);
  }

  std::optional<int> poll() override { return inner_.poll(); }

  std::unique_ptr<Transport> split(int color, int new_rank) override {
    return inner_.split(color, new_rank);
  }

 private:
  LocalTransport inner_;
};

std::unique_ptr<Transport> make_local_transport(std::shared_ptr<LocalNetwork> network, int rank) {
  if (network->kind == TransportKind::plain)
    return std::make_unique<PlainTransport>(std::move(network), rank);
  return std::make_unique<LocalTransport>(std::move(network), rank);
}

}  // namespace

void run_on_transports(int ranks, const std::function<void(std::unique_ptr<Transport>)>& body,
                       TransportKind kind) {
  const auto network = std::make_shared<LocalNetwork>(ranks, kind);
  Communicator::threads(
      ranks, [&](Communicator& thread) { body(make_local_transport(network, thread.rank())); });
}

void run_on_mpi_backend(int ranks, CommunicatorOptions options,
                        const std::function<void(Communicator&)>& body) {
  options.backend = Backend::mpi;
  run_on_transports(ranks, [&](std::unique_ptr<Transport> transport) {
    Communicator communicator = Communicator::from_transport(std::move(transport), options);
    body(communicator);
  });
}

std::int64_t bytes_sent_to(int peer) { return sent_bytes[peer]; }

}  // namespace tutti::test
