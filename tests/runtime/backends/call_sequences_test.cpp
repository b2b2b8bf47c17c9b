// Runs seeded random sequences of every kind of call, blocking and asynchronous, on communicators
// that share ranks, with random delays.
#include <tutti/dsl/support/index.h>
#include <tutti/tests/support/backend_config.h>
#include <tutti/tests/support/testing.h>

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <thread>

namespace tutti::test {
namespace {

using Ints = std::vector<int>;
using CountList = std::vector<std::int64_t>;

/// One rank's part in one call.
struct PlannedCall {
  std::string name;
  Ints input{};
  Ints expected{};
  /// Makes the call. If it is blocking, the result is empty.
  std::function<AsyncRequest(const Input&, const Output&, bool is_async)> start{};
};

/// Makes random calls. All ranks of the communicator draw the same numbers.
class CallPlanner {
 public:
  CallPlanner(Communicator& comm, std::uint64_t seed, int max_count)
      : comm_(comm),
        rank_(comm.rank()),
        ranks_(comm.ranks()),
        random_(seed),
        max_count_(max_count) {}

  PlannedCall plan(bool has_p2p) {
    switch (random_.below(has_p2p ? 9 : 6)) {
      case 0:
        return allreduce();
      case 1:
        return broadcast();
      case 2:
        return alltoallv();
      case 3:
        return allgatherv();
      case 4:
        return reducescatterv();
      case 5:
        return {"barrier", {}, {}, [&comm = comm_](const Input&, const Output&, bool is_async) {
                  return is_async ? comm.ibarrier() : (comm.barrier(), AsyncRequest());
                }};
      default:
        return messages();
    }
  }

 private:
  std::int64_t count() {
    return random_.one_in(4) ? 0 : random_.between(1, random_.one_in(4) ? max_count_ : 99);
  }

  CountList counts() {
    CountList list(ranks_);
    std::ranges::generate(list, [&] { return count(); });
    return list;
  }

  /// Appends elements `first` onward of the data that `rank` has in this call.
  void append(Ints& to, int rank, std::int64_t first, std::int64_t count) const {
    for (std::int64_t index = first; index < first + count; ++index)
      to.push_back(static_cast<int>(index) * 7 + (rank + 1) * salt_);
  }

  Ints data_of(int rank, std::int64_t count) const {
    Ints data;
    append(data, rank, 0, count);
    return data;
  }

  Ints sum_of_all(std::int64_t first, std::int64_t count) const {
    Ints sum(count);
    for (int rank = 0; rank < ranks_; ++rank) {
      Ints term;
      append(term, rank, first, count);
      std::ranges::transform(sum, term, sum.begin(), std::plus());
    }
    return sum;
  }

  static std::int64_t total(const CountList& list, int end) {
    return std::reduce(list.begin(), list.begin() + end);
  }

  PlannedCall allreduce() {
    const std::int64_t n = count();
    return {"allreduce", data_of(rank_, n), sum_of_all(0, n),
            [&comm = comm_](const Input& in, const Output& out, bool is_async) {
              return is_async ? comm.iallreduce(in, out)
                              : (comm.allreduce(in, out), AsyncRequest());
            }};
  }

  PlannedCall broadcast() {
    const std::int64_t n = count();
    const CallOptions options{.root = random_.below(std::min(ranks_, 2)), .in_place = false};
    return {"broadcast", data_of(rank_, rank_ == options.root ? n : 0), data_of(options.root, n),
            [=, &comm = comm_](const Input& in, const Output& out, bool is_async) {
              constexpr CollectiveKind kind = CollectiveKind::broadcast;
              return is_async ? comm.icall(kind, in, out, options)
                              : (comm.call(kind, in, out, options), AsyncRequest());
            }};
  }

  PlannedCall alltoallv() {
    PlannedCall call{"alltoallv"};
    CountList sent;
    CountList received;
    for (int peer = 0; peer < ranks_; ++peer) {
      const CountList row = counts();
      if (peer == rank_) sent = row;
      received.push_back(row[rank_]);
      append(call.expected, peer, total(row, rank_), row[rank_]);
    }
    call.input = data_of(rank_, total(sent, ranks_));
    call.start = [=, &comm = comm_](const Input& in, const Output& out, bool is_async) {
      return is_async ? comm.ialltoallv(in, sent, out, received)
                      : (comm.alltoallv(in, sent, out, received), AsyncRequest());
    };
    return call;
  }

  PlannedCall allgatherv() {
    const CountList list = counts();
    PlannedCall call{"allgatherv", data_of(rank_, list[rank_])};
    for (int peer = 0; peer < ranks_; ++peer) append(call.expected, peer, 0, list[peer]);
    call.start = [=, &comm = comm_](const Input& in, const Output& out, bool is_async) {
      return is_async ? comm.iallgatherv(in, out, list)
                      : (comm.allgatherv(in, out, list), AsyncRequest());
    };
    return call;
  }

  PlannedCall reducescatterv() {
    const CountList list = counts();
    return {"reducescatterv", data_of(rank_, total(list, ranks_)),
            sum_of_all(total(list, rank_), list[rank_]),
            [=, &comm = comm_](const Input& in, const Output& out, bool is_async) {
              return is_async ? comm.ireducescatterv(in, list, out)
                              : (comm.reducescatterv(in, list, out), AsyncRequest());
            }};
  }

  /// A group of messages between random ranks, which may repeat, form cycles, or go to the sender.
  PlannedCall messages() {
    struct Message {
      bool is_send;
      int peer;
      std::int64_t offset;
      std::int64_t count;
    };
    PlannedCall call{"group"};
    std::vector<Message> own;
    for (int number = random_.between(1, 2 * ranks_); number > 0; --number) {
      const int from = random_.below(ranks_);
      const int to = random_.below(ranks_);
      const std::int64_t n = count();
      if (to == rank_) own.push_back({false, from, std::ssize(call.expected), n});
      if (to == rank_) append(call.expected, from, number, n);
      if (from == rank_) own.push_back({true, to, std::ssize(call.input), n});
      if (from == rank_) append(call.input, from, number, n);
    }
    call.start = [=, &comm = comm_](const Input& in, const Output& out, bool is_async) {
      std::vector<P2pOp> ops;
      ops.reserve(own.size());
      for (const auto& [is_send, peer, offset, n] : own)
        ops.push_back({is_send,
                       {static_cast<const int*>(is_send ? in.data : out.data) + offset, n, in.type},
                       peer});
      return is_async ? comm.igroup(ops) : (comm.group(ops), AsyncRequest());
    };
    return call;
  }

  Communicator& comm_;
  int rank_;
  int ranks_;
  Random random_;
  int max_count_;
  int salt_ = random_.between(1, 1 << 20);
};

struct SequenceSettings {
  std::uint64_t seed = 0;
  int calls = 0;
  int max_count = 0;
  bool has_p2p = true;
};

// All buffers are in one allocation that is written before the first call and read after the last,
// because writing or reading GPU memory waits for the whole device.
void run_sequence(Communicator& world, const SequenceSettings& settings) {
  Communicator by_parity = world.split(world.rank() % 2, -world.rank());
  Communicator by_block = world.split(world.rank() / 3);
  const std::array comms{&world, &by_parity, &by_block};
  Random shared(settings.seed);
  Random own(settings.seed * 100 + world.rank() + 1);

  std::vector<PlannedCall> calls;
  std::vector<int> comm_of;
  std::vector<int> starts;
  Ints image;
  for (int index = 0; index < settings.calls; ++index) {
    comm_of.push_back(shared.below(length(comms)));
    calls.push_back(CallPlanner(*comms[comm_of.back()], shared.bits() >> 32, settings.max_count)
                        .plan(settings.has_p2p));
    starts.push_back(length(image));
    std::ranges::copy(calls.back().input, std::back_inserter(image));
    image.resize(image.size() + calls.back().expected.size(), -1);
  }
  const std::size_t bytes = image.size() * sizeof(int);
  const bool is_unregistered = !uses_gpus(world.backend()) && own.one_in(3);
  const Memory memory = is_unregistered ? Memory(bytes) : world.allocate(bytes);
  memory.write(0, std::as_bytes(std::span(image)));
  world.barrier();

  std::vector<AsyncRequest> requests;
  const auto start = [&](int index, bool is_async) {
    if (own.one_in(4)) std::this_thread::sleep_for(std::chrono::microseconds(own.below(1500)));
    const PlannedCall& call = calls[index];
    int* input = memory.as<int>().data() + starts[index];
    requests.push_back(call.start(
        {input, std::ssize(call.input), DataType::i32},
        {input + call.input.size(), std::ssize(call.expected), DataType::i32}, is_async));
    if (own.one_in(3)) requests[own.below(length(requests))].test();
  };
  for (int index = 0; index < settings.calls; ++index) {
    // Asynchronous calls on two communicators may start in a different order on each rank.
    const bool is_pair = index + 1 < settings.calls && comm_of[index] != comm_of[index + 1];
    if (is_pair && shared.one_in(2)) {
      const int swap = own.below(2);
      start(index + swap, /*is_async=*/true);
      start(++index - swap, /*is_async=*/true);
    } else {
      start(index, own.one_in(2));
    }
  }
  for (const AsyncRequest& request : requests) request.wait();
  for (Communicator* comm : comms) comm->synchronize();
  world.barrier();

  memory.read(0, std::as_writable_bytes(std::span(image)));
  for (int index = 0; index < settings.calls; ++index) {
    const PlannedCall& call = calls[index];
    const auto input = image.begin() + starts[index];
    require(std::equal(call.input.begin(), call.input.end(), input) &&
                std::equal(call.expected.begin(), call.expected.end(), input + length(call.input)),
            fmt::format("rank {}: call {}, {}, is wrong", world.rank(), index, call.name));
  }
}

TEST_CASE("random sequences of all calls are correct on overlapping communicators") {
  constexpr int ranks = 4;
  for (BackendConfig config : configs_for(ranks)) {
    const bool is_gpu = is_on_gpus(config);
    config.options.timeout = std::chrono::seconds(20);
    for (int seed = 0; seed < trials(is_gpu ? 1 : 2); ++seed) {
      INFO(config.name, ", seed ", seed);
      // The largest messages take several slots of a FIFO, and several messages of a transport.
      const bool has_small_slices = config.options.slice_bytes.value_or(INT64_MAX) < 2048;
      const SequenceSettings settings{std::hash<std::string>()(config.name) % 1000 * 1000 + seed,
                                      is_gpu ? 30 : 50, has_small_slices ? 1000 : 40'000,
                                      config.has_p2p};
      CHECK_NOTHROW(config.run(ranks, [&](Communicator& comm) { run_sequence(comm, settings); }));
    }
  }
}

}  // namespace
}  // namespace tutti::test
