// A fake NCCL for the threads of one process. Sends are unbuffered: a send's kernel ends only after
// the matching receive has copied the data. On a non-blocking communicator, ncclGroupEnd does not
// queue the group on its stream. The second ncclCommGetAsyncError after it does, so a caller that
// does not poll until completion fails the tests.
#include <tutti/runtime/driver/nccl_api.h>
#include <tutti/tests/fake_cuda/driver_state.h>

#include <algorithm>
#include <cstring>

using namespace tutti::fake_cuda;
using tutti::nccl::Handle;
using tutti::nccl::Reduction;
using tutti::nccl::Result;
using tutti::nccl::Type;
using tutti::nccl::UniqueId;

namespace tutti::fake_cuda {

constexpr Result injected_failure{2};
constexpr Result invalid_argument{4};
constexpr Result invalid_usage{5};
constexpr Result remote_error{6};

struct NcclMessage {
  bool is_send = false;
  int peer = 0;
  void* data = nullptr;
  std::size_t bytes = 0;
  bool is_done = false;
};

struct NcclWorld {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<int, int> gpus;  // The GPU of each rank that has joined.
  std::set<int> aborted;
  /// Unmatched receives (index 0) and sends (index 1), keyed by sender and receiver.
  std::map<std::pair<int, int>, std::array<std::deque<NcclMessage*>, 2>> queues;

  /// Emulates one NCCL kernel: posts the messages, and blocks until all are matched or the rank
  /// aborts.
  void exchange(int rank, std::vector<NcclMessage> messages) {
    std::unique_lock lock(mutex);
    if (aborted.contains(rank)) return;
    for (NcclMessage& message : messages) {
      auto& sides =
          queues[message.is_send ? std::pair(rank, message.peer) : std::pair(message.peer, rank)];
      sides[message.is_send ? 1 : 0].push_back(&message);
      auto& [receives, sends] = sides;
      if (receives.empty() || sends.empty()) continue;
      if (receives[0]->bytes != sends[0]->bytes) {
        driver().report_violation("a send and its receive differ in size");
        continue;
      }
      std::memmove(receives[0]->data, sends[0]->data, sends[0]->bytes);
      receives[0]->is_done = sends[0]->is_done = true;
      receives.pop_front();
      sends.pop_front();
    }
    changed.notify_all();
    changed.wait(lock, [&] {
      return aborted.contains(rank) || std::ranges::all_of(messages, &NcclMessage::is_done);
    });
    for (auto& [pair, sides] : queues) {
      if (pair.first == rank) sides[1].clear();
      if (pair.second == rank) sides[0].clear();
    }
  }
};

struct NcclGroup {
  int depth = 0;
  Handle comm = nullptr;
  std::shared_ptr<Stream> stream{};
  std::vector<NcclMessage> messages{};
  std::function<void()> finish{};  // Computes a collective's output from its messages.
  Result error = Result::success;
};

namespace {
thread_local NcclGroup current_group;
}  // namespace

}  // namespace tutti::fake_cuda

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)

struct ncclComm {
  std::shared_ptr<NcclWorld> world;
  int rank = 0;
  int ranks = 0;
  int gpu = current_gpu();
  bool is_blocking = false;
  bool has_started = false;
  bool is_finalized = false;
  // NCCL 2.19 keeps a finished non-blocking group attached to its thread until another call on the
  // communicator releases it. This is true from ncclGroupEnd until the next ncclCommCount, which is
  // the call that tutti makes for that purpose.
  bool has_unreaped_group = false;
  std::set<std::pair<bool, int>> connections{};
  std::function<void()> pending{};
  int polls = 0;
  std::shared_future<void> last{};

  Result state() {
    if (pending && ++polls < 2) return Result::in_progress;
    if (pending) std::exchange(pending, nullptr)();
    const std::scoped_lock lock(world->mutex);
    if (driver().settings.nccl_reports_peer_aborts && !world->aborted.empty()) return remote_error;
    if (std::ssize(world->gpus) < ranks) return Result::in_progress;
    for (const auto& [peer, peer_gpu] : world->gpus)
      if (peer != rank && peer_gpu == gpu) return invalid_usage;
    has_started = true;
    return Result::success;
  }

  Result start(std::function<void()> work) {
    pending = std::move(work);
    polls = is_blocking ? 1 : 0;
    return is_blocking ? state() : Result::in_progress;
  }
};

namespace {

Result post_message(Handle comm, cudaStream_t handle, const NcclMessage& message) {
  const std::shared_ptr<Stream> stream = driver().find(handle);
  if (current_group.depth == 0)
    driver().report_violation("outside a group, sends and receives could wait in a cycle");
  if (!comm->has_started || comm->pending || comm->is_finalized)
    driver().report_violation("a communicator is used before its last call is complete");
  if (comm->has_unreaped_group)
    driver().report_violation("NCCL 2.19 would merge this group with the previous one");
  if (handle == cudaStreamPerThread && !comm->is_blocking)
    driver().report_violation("NCCL would launch on the per-thread stream of an internal thread");
  if (!stream || stream->gpu() != comm->gpu || message.peer < 0 || message.peer >= comm->ranks)
    return current_group.error = invalid_argument;
  if (comm->connections.emplace(message.is_send, message.peer).second && stream->is_capturing())
    driver().report_violation("NCCL connects, and so allocates, during a capture");
  current_group.comm = comm;
  current_group.stream = stream;
  current_group.messages.push_back(message);
  return Result::success;
}

Result post_user_message(Handle comm, cudaStream_t stream, const NcclMessage& message, Type type) {
  const std::optional<Allocation> found = driver().find(message.data, message.bytes);
  const bool is_pinned = found && found->kind == Allocation::Kind::mapped;
  if (type != Type::u8 || (message.bytes > 0 && !is_pinned &&
                           !driver().is_local(comm->gpu, message.data, message.bytes)))
    return current_group.error = invalid_argument;
  return post_message(comm, stream, message);
}

using InputsByRank = std::vector<std::vector<float>>;

/// Emulates a collective on floats: every rank receives the input of each rank that contributes,
/// and `finish` then computes the rank's output.
Result emulate_collective(Handle comm, cudaStream_t stream, const void* input, std::size_t count,
                          const std::function<bool(int)>& contributes, Type type, Reduction op,
                          const std::function<void(const InputsByRank&)>& finish) {
  if (type != Type::f32 || op != Reduction::sum) return current_group.error = invalid_argument;
  const auto all = std::make_shared<InputsByRank>(comm->ranks, std::vector<float>(count));
  for (int peer = 0; peer < comm->ranks; ++peer) {
    if (contributes(comm->rank))
      post_message(comm, stream, {true, peer, const_cast<void*>(input), 4 * count});
    if (contributes(peer))
      post_message(comm, stream, {false, peer, (*all)[peer].data(), 4 * count});
  }
  current_group.finish = [=] { finish(*all); };
  return Result::success;
}

/// Sums the ranks' inputs of `count` elements each, and writes `outputs` elements of the sum,
/// starting with element `first`. If `only_source` is not -1, only that rank contributes, which
/// makes a broadcast.
Result emulate_sum(Handle comm, cudaStream_t stream, const void* input, std::size_t count,
                   void* output, std::size_t first, std::size_t outputs, Type type, Reduction op,
                   int only_source = -1) {
  const auto contributes = [=](int rank) { return only_source < 0 || rank == only_source; };
  return emulate_collective(comm, stream, input, count, contributes, type, op,
                            [=](const InputsByRank& all) {
                              for (std::size_t i = 0; i < outputs && output != nullptr; ++i) {
                                float total = -0.0F;
                                for (int rank = 0; rank < std::ssize(all); ++rank)
                                  if (contributes(rank)) total += all[rank][first + i];
                                static_cast<float*>(output)[i] = total;
                              }
                            });
}

Result delete_comm(Handle comm, bool should_fail) {
  if (comm->last.valid()) comm->last.wait();
  delete comm;
  driver().count(Resource::comm, -1);
  return should_fail ? injected_failure : Result::success;
}

}  // namespace

extern "C" {

Result ncclGetVersion(int* version) {
  *version = tutti::nccl::min_version;
  return Result::success;
}

const char* ncclGetErrorString(Result result) {
  if (result == injected_failure) return "injected failure";
  return result == remote_error ? "remote process exited or there was a network error"
                                : "invalid usage";
}

const char* ncclGetLastError(Handle) { return ""; }

Result ncclGetUniqueId(UniqueId* id) {
  static std::atomic<int> created;
  if (driver().should_fail()) return injected_failure;
  const int number = ++created;
  std::memcpy(id->bytes.data(), &number, sizeof number);
  return Result::success;
}

Result ncclCommInitRankConfig(Handle* created, int ranks, UniqueId id, int rank,
                              tutti::nccl::Config* config) {
  static std::map<std::array<char, 128>, std::weak_ptr<NcclWorld>> worlds;
  if (driver().should_fail()) return injected_failure;
  if (config->magic != 0xcafebeef || rank < 0 || rank >= ranks) return invalid_argument;
  std::shared_ptr<NcclWorld> world;
  {
    const std::scoped_lock lock(driver().mutex);
    world = worlds[id.bytes].lock();
    if (!world) worlds[id.bytes] = world = std::make_shared<NcclWorld>();
  }
  *created = new ncclComm{
      .world = world, .rank = rank, .ranks = ranks, .is_blocking = config->blocking != 0};
  driver().count(Resource::comm, 1);
  {
    const std::scoped_lock lock(world->mutex);
    world->gpus[rank] = current_gpu();
  }
  if (config->blocking == 0) return Result::in_progress;
  while ((*created)->state() == Result::in_progress) std::this_thread::yield();
  return (*created)->state();
}

Result ncclCommGetAsyncError(Handle comm, Result* state) {
  if (driver().should_fail()) return injected_failure;
  *state = comm->state();
  return Result::success;
}

Result ncclCommCount(Handle comm, int* ranks) {
  *ranks = comm->ranks;
  comm->has_unreaped_group = false;
  return driver().should_fail() ? injected_failure : Result::success;
}

Result ncclCommUserRank(Handle comm, int* rank) {
  *rank = comm->rank;
  return driver().should_fail() ? injected_failure : Result::success;
}

Result ncclCommCuDevice(Handle comm, int* gpu) {
  *gpu = comm->gpu;
  return driver().should_fail() ? injected_failure : Result::success;
}

Result ncclCommFinalize(Handle comm) {
  if (driver().should_fail()) return injected_failure;
  if (comm->pending || std::exchange(comm->is_finalized, true)) return invalid_argument;
  return comm->start([] {});
}

Result ncclCommDestroy(Handle comm) {
  if (comm->pending)
    driver().report_violation("a communicator is destroyed while a call is in progress");
  if (comm->last.valid() &&
      comm->last.wait_for(std::chrono::seconds(2)) != std::future_status::ready) {
    driver().report_violation("a send or a receive has no match");
    const std::scoped_lock lock(comm->world->mutex);
    comm->world->aborted.insert(comm->rank);
    comm->world->changed.notify_all();
  }
  return delete_comm(comm, driver().should_fail());
}

Result ncclCommAbort(Handle comm) {
  {
    const std::scoped_lock lock(comm->world->mutex);
    comm->world->aborted.insert(comm->rank);
    comm->world->changed.notify_all();
  }
  return delete_comm(comm, driver().should_fail());
}

Result ncclGroupStart() {
  if (driver().should_fail()) return injected_failure;
  ++current_group.depth;
  return Result::success;
}

Result ncclGroupEnd() {
  if (current_group.depth == 0) return invalid_usage;
  if (--current_group.depth > 0) return Result::success;
  const NcclGroup ended = std::exchange(current_group, {});
  if (driver().should_fail()) return injected_failure;
  if (ended.error != Result::success || ended.comm == nullptr) return ended.error;
  ended.comm->has_unreaped_group = !ended.comm->is_blocking;
  return ended.comm->start([ended] {
    ended.stream->add([world = ended.comm->world, rank = ended.comm->rank,
                       messages = ended.messages, finish = ended.finish](KernelThreadPool&) {
      world->exchange(rank, messages);
      if (finish) finish();
    });
    ended.comm->last = ended.stream->last();
  });
}

Result ncclSend(const void* data, std::size_t count, Type type, int peer, Handle comm,
                cudaStream_t stream) {
  if (driver().should_fail()) return current_group.error = injected_failure;
  return post_user_message(comm, stream, {true, peer, const_cast<void*>(data), count}, type);
}

Result ncclRecv(void* data, std::size_t count, Type type, int peer, Handle comm,
                cudaStream_t stream) {
  if (driver().should_fail()) return current_group.error = injected_failure;
  return post_user_message(comm, stream, {false, peer, data, count}, type);
}

Result ncclAllReduce(const void* input, void* output, std::size_t count, Type type, Reduction op,
                     Handle comm, cudaStream_t stream) {
  return emulate_sum(comm, stream, input, count, output, 0, count, type, op);
}

Result ncclBroadcast(const void* input, void* output, std::size_t count, Type type, int root,
                     Handle comm, cudaStream_t stream) {
  return emulate_sum(comm, stream, input, count, output, 0, count, type, Reduction::sum, root);
}

Result ncclReduce(const void* input, void* output, std::size_t count, Type type, Reduction op,
                  int root, Handle comm, cudaStream_t stream) {
  return emulate_sum(comm, stream, input, count, output, 0, comm->rank == root ? count : 0, type,
                     op);
}

Result ncclReduceScatter(const void* input, void* output, std::size_t count, Type type,
                         Reduction op, Handle comm, cudaStream_t stream) {
  return emulate_sum(comm, stream, input, count * comm->ranks, output, count * comm->rank, count,
                     type, op);
}

Result ncclAllGather(const void* input, void* output, std::size_t count, Type type, Handle comm,
                     cudaStream_t stream) {
  return emulate_collective(
      comm, stream, input, count, [](int) { return true; }, type, Reduction::sum,
      [=](const InputsByRank& all) {
        for (auto* to = static_cast<float*>(output); const std::vector<float>& part : all)
          to = std::ranges::copy(part, to).out;
      });
}

}  // extern "C"

// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)
