// NCCL, among the threads of one process. A send buffers nothing: its kernel ends only once the
// receive has taken it. On a communicator that does not block, a group is queued only at the second
// poll.
#include <tutti/runtime/driver/nccl_api.h>
#include <tutti/tests/fake_cuda/machine.h>

#include <algorithm>
#include <cstring>

using namespace tutti::fake_cuda;
using tutti::nccl::Handle;
using tutti::nccl::Reduction;
using tutti::nccl::Result;
using tutti::nccl::Type;
using tutti::nccl::UniqueId;

namespace {

constexpr Result planted_failure{2};
constexpr Result invalid_argument{4};
constexpr Result invalid_usage{5};
constexpr Result remote_error{6};

struct Message {
  bool is_send = false;
  int peer = 0;
  void* data = nullptr;
  std::size_t bytes = 0;
  bool is_done = false;
};

struct World {
  std::mutex mutex;
  std::condition_variable has_news;
  std::map<int, int> gpus;  // by rank
  std::set<int> aborted;
  /// The receives, and then the sends, that have no partner yet; by sender and receiver.
  std::map<std::pair<int, int>, std::array<std::deque<Message*>, 2>> queues;

  /// As a kernel does.
  void exchange(int rank, std::vector<Message> messages) {
    std::unique_lock lock(mutex);
    if (aborted.contains(rank)) return;
    for (Message& message : messages) {
      auto& ends =
          queues[message.is_send ? std::pair(rank, message.peer) : std::pair(message.peer, rank)];
      ends[message.is_send ? 1 : 0].push_back(&message);
      auto& [receives, sends] = ends;
      if (receives.empty() || sends.empty()) continue;
      if (receives[0]->bytes != sends[0]->bytes) {
        machine().complain("a send and its receive differ in size");
        continue;
      }
      std::memmove(receives[0]->data, sends[0]->data, sends[0]->bytes);
      receives[0]->is_done = sends[0]->is_done = true;
      receives.pop_front();
      sends.pop_front();
    }
    has_news.notify_all();
    has_news.wait(lock, [&] {
      return aborted.contains(rank) || std::ranges::all_of(messages, &Message::is_done);
    });
    for (auto& [pair, ends] : queues) {
      if (pair.first == rank) ends[1].clear();
      if (pair.second == rank) ends[0].clear();
    }
  }
};

struct Group {
  int depth = 0;
  Handle comm = nullptr;
  std::shared_ptr<Stream> stream{};
  std::vector<Message> messages{};
  std::function<void()> finish{};  // of a collective
  Result error = Result::success;
};

thread_local Group group;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)

struct ncclComm {
  std::shared_ptr<World> world;
  int rank = 0;
  int ranks = 0;
  int gpu = current_gpu();
  bool blocks = false;
  bool has_started = false;
  bool is_finalized = false;
  bool has_loose_group = false;  // that no call has collected since it ended
  std::set<std::pair<bool, int>> connections{};
  std::function<void()> pending{};
  int polls = 0;
  std::shared_future<void> last{};

  Result state() {
    if (pending && ++polls < 2) return Result::in_progress;
    if (pending) std::exchange(pending, nullptr)();
    const std::scoped_lock lock(world->mutex);
    if (machine().settings.nccl_tells_of_aborts && !world->aborted.empty()) return remote_error;
    if (std::ssize(world->gpus) < ranks) return Result::in_progress;
    for (const auto& [peer, its_gpu] : world->gpus)
      if (peer != rank && its_gpu == gpu) return invalid_usage;
    has_started = true;
    return Result::success;
  }

  Result start(std::function<void()> work) {
    pending = std::move(work);
    polls = blocks ? 1 : 0;
    return blocks ? state() : Result::in_progress;
  }
};

namespace {

Result post(Handle comm, cudaStream_t handle, const Message& message) {
  const std::shared_ptr<Stream> stream = machine().find(handle);
  if (group.depth == 0)
    machine().complain("outside a group, sends and receives could wait in a cycle");
  if (!comm->has_started || comm->pending || comm->is_finalized)
    machine().complain("a communicator is used before its last call is complete");
  if (comm->has_loose_group)
    machine().complain("a group joins the one before it, as it would in NCCL 2.19");
  if (handle == cudaStreamPerThread && !comm->blocks)
    machine().complain("NCCL would launch on the stream of a thread of its own");
  if (!stream || stream->gpu() != comm->gpu || message.peer < 0 || message.peer >= comm->ranks)
    return group.error = invalid_argument;
  if (comm->connections.emplace(message.is_send, message.peer).second && stream->is_capturing())
    machine().complain("NCCL connects, and so allocates, during a capture");
  group.comm = comm;
  group.stream = stream;
  group.messages.push_back(message);
  return Result::success;
}

Result post_own(Handle comm, cudaStream_t stream, const Message& message, Type type) {
  if (type != Type::u8 ||
      (message.bytes > 0 && !machine().is_local(comm->gpu, message.data, message.bytes)))
    return group.error = invalid_argument;
  return post(comm, stream, message);
}

using Everyones = std::vector<std::vector<float>>;

/// A collective of floats: every rank gets all that is given, and then works out its own output.
Result gather_all(Handle comm, cudaStream_t stream, const void* input, std::size_t count,
                  const std::function<bool(int)>& gives, Type type, Reduction op,
                  const std::function<void(const Everyones&)>& finish) {
  if (type != Type::f32 || op != Reduction::sum) return group.error = invalid_argument;
  const auto all = std::make_shared<Everyones>(comm->ranks, std::vector<float>(count));
  for (int peer = 0; peer < comm->ranks; ++peer) {
    if (gives(comm->rank)) post(comm, stream, {true, peer, const_cast<void*>(input), 4 * count});
    if (gives(peer)) post(comm, stream, {false, peer, (*all)[peer].data(), 4 * count});
  }
  group.finish = [=] { finish(*all); };
  return Result::success;
}

/// Elements from `first` on, summed over the ranks that give.
Result sum(Handle comm, cudaStream_t stream, const void* input, std::size_t count, void* output,
           std::size_t first, std::size_t outputs, Type type, Reduction op, int only_giver = -1) {
  const auto gives = [=](int rank) { return only_giver < 0 || rank == only_giver; };
  return gather_all(comm, stream, input, count, gives, type, op, [=](const Everyones& all) {
    for (std::size_t i = 0; i < outputs && output != nullptr; ++i) {
      float total = -0.0F;
      for (int rank = 0; rank < std::ssize(all); ++rank)
        if (gives(rank)) total += all[rank][first + i];
      static_cast<float*>(output)[i] = total;
    }
  });
}

Result let_go(Handle comm, bool fails) {
  if (comm->last.valid()) comm->last.wait();
  delete comm;
  machine().count(Resource::comm, -1);
  return fails ? planted_failure : Result::success;
}

}  // namespace

extern "C" {

Result ncclGetVersion(int* version) {
  *version = tutti::nccl::oldest_version;
  return Result::success;
}

const char* ncclGetErrorString(Result result) {
  if (result == planted_failure) return "planted failure";
  return result == remote_error ? "remote process exited or there was a network error"
                                : "invalid usage";
}

const char* ncclGetLastError(Handle) { return ""; }

Result ncclGetUniqueId(UniqueId* id) {
  static std::atomic<int> made;
  if (machine().fails()) return planted_failure;
  const int number = ++made;
  std::memcpy(id->bytes.data(), &number, sizeof number);
  return Result::success;
}

Result ncclCommInitRankConfig(Handle* made, int ranks, UniqueId id, int rank,
                              tutti::nccl::Config* config) {
  static std::map<std::array<char, 128>, std::weak_ptr<World>> worlds;
  if (machine().fails()) return planted_failure;
  if (config->magic != 0xcafebeef || rank < 0 || rank >= ranks) return invalid_argument;
  std::shared_ptr<World> world;
  {
    const std::scoped_lock lock(machine().mutex);
    world = worlds[id.bytes].lock();
    if (!world) worlds[id.bytes] = world = std::make_shared<World>();
  }
  *made =
      new ncclComm{.world = world, .rank = rank, .ranks = ranks, .blocks = config->blocking != 0};
  machine().count(Resource::comm, 1);
  {
    const std::scoped_lock lock(world->mutex);
    world->gpus[rank] = current_gpu();
  }
  if (config->blocking == 0) return Result::in_progress;
  while ((*made)->state() == Result::in_progress) std::this_thread::yield();
  return (*made)->state();
}

Result ncclCommGetAsyncError(Handle comm, Result* state) {
  if (machine().fails()) return planted_failure;
  *state = comm->state();
  return Result::success;
}

Result ncclCommCount(Handle comm, int* ranks) {
  *ranks = comm->ranks;
  comm->has_loose_group = false;
  return machine().fails() ? planted_failure : Result::success;
}

Result ncclCommUserRank(Handle comm, int* rank) {
  *rank = comm->rank;
  return machine().fails() ? planted_failure : Result::success;
}

Result ncclCommCuDevice(Handle comm, int* gpu) {
  *gpu = comm->gpu;
  return machine().fails() ? planted_failure : Result::success;
}

Result ncclCommFinalize(Handle comm) {
  if (machine().fails()) return planted_failure;
  if (comm->pending || std::exchange(comm->is_finalized, true)) return invalid_argument;
  return comm->start([] {});
}

Result ncclCommDestroy(Handle comm) {
  if (comm->pending) machine().complain("a communicator is destroyed while a call is in progress");
  if (comm->last.valid() &&
      comm->last.wait_for(std::chrono::seconds(2)) != std::future_status::ready) {
    machine().complain("a send or a receive has no match");
    const std::scoped_lock lock(comm->world->mutex);
    comm->world->aborted.insert(comm->rank);
    comm->world->has_news.notify_all();
  }
  return let_go(comm, machine().fails());
}

Result ncclCommAbort(Handle comm) {
  {
    const std::scoped_lock lock(comm->world->mutex);
    comm->world->aborted.insert(comm->rank);
    comm->world->has_news.notify_all();
  }
  return let_go(comm, machine().fails());
}

Result ncclGroupStart() {
  if (machine().fails()) return planted_failure;
  ++group.depth;
  return Result::success;
}

Result ncclGroupEnd() {
  if (group.depth == 0) return invalid_usage;
  if (--group.depth > 0) return Result::success;
  const Group whole = std::exchange(group, {});
  if (machine().fails()) return planted_failure;
  if (whole.error != Result::success || whole.comm == nullptr) return whole.error;
  whole.comm->has_loose_group = !whole.comm->blocks;
  return whole.comm->start([whole] {
    whole.stream->add([world = whole.comm->world, rank = whole.comm->rank,
                       messages = whole.messages, finish = whole.finish](Crew&) {
      world->exchange(rank, messages);
      if (finish) finish();
    });
    whole.comm->last = whole.stream->last();
  });
}

Result ncclSend(const void* data, std::size_t count, Type type, int peer, Handle comm,
                cudaStream_t stream) {
  if (machine().fails()) return group.error = planted_failure;
  return post_own(comm, stream, {true, peer, const_cast<void*>(data), count}, type);
}

Result ncclRecv(void* data, std::size_t count, Type type, int peer, Handle comm,
                cudaStream_t stream) {
  if (machine().fails()) return group.error = planted_failure;
  return post_own(comm, stream, {false, peer, data, count}, type);
}

Result ncclAllReduce(const void* input, void* output, std::size_t count, Type type, Reduction op,
                     Handle comm, cudaStream_t stream) {
  return sum(comm, stream, input, count, output, 0, count, type, op);
}

Result ncclBroadcast(const void* input, void* output, std::size_t count, Type type, int root,
                     Handle comm, cudaStream_t stream) {
  return sum(comm, stream, input, count, output, 0, count, type, Reduction::sum, root);
}

Result ncclReduce(const void* input, void* output, std::size_t count, Type type, Reduction op,
                  int root, Handle comm, cudaStream_t stream) {
  return sum(comm, stream, input, count, output, 0, comm->rank == root ? count : 0, type, op);
}

Result ncclReduceScatter(const void* input, void* output, std::size_t count, Type type,
                         Reduction op, Handle comm, cudaStream_t stream) {
  return sum(comm, stream, input, count * comm->ranks, output, count * comm->rank, count, type, op);
}

Result ncclAllGather(const void* input, void* output, std::size_t count, Type type, Handle comm,
                     cudaStream_t stream) {
  return gather_all(
      comm, stream, input, count, [](int) { return true; }, type, Reduction::sum,
      [=](const Everyones& all) {
        for (auto* to = static_cast<float*>(output); const std::vector<float>& part : all)
          to = std::ranges::copy(part, to).out;
      });
}

}  // extern "C"

// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
