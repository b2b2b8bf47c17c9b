#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/cuda/nccl_connection.h>

#include <algorithm>
#include <condition_variable>
#include <utility>

namespace tutti::cuda {

NcclConnection::NcclConnection(LocalRank& local, std::shared_ptr<nccl::Comm> comm)
    : local_(local), comm_(std::move(comm)) {
  Bootstrap& bootstrap = local.bootstrap;
  CommunicatorOptions options = local.options;
  options.gpus = {local.gpu.number()};
  try {
    if (!comm_)
      comm_ = nccl::Comm::connect(
          bootstrap.rank(), bootstrap.ranks(), bootstrap.allgather_function(), options,
          /*is_blocking=*/false, std::bind_front(&Bootstrap::publish_error, &bootstrap));
  } catch (const EnvironmentError&) {
    bootstrap.poll_peers();  // Throws the first error of any rank, which is the root cause.
    throw;
  }
  bootstrap.run_on_all_ranks([&] {
    pool_ = local.gpu.allocate(sizeof(RoundCounters) + staging_bytes(options));
    local.gpu.zero_async(pool_.get(), sizeof(RoundCounters), local.setup_stream.get());
    local.wait_for_setup("clear memory");
  });
  watchdog_ = std::jthread([this](const std::stop_token& token) { run_watchdog(token); });
}

void NcclConnection::thread_barrier() const {
  if (ShmBootstrap* threads = as_threads(local_.bootstrap)) threads->barrier();
}

void NcclConnection::connect_peers(std::span<const Round> rounds) {
  std::vector<int> receivers;
  std::vector<int> senders;
  for (const Round& round : rounds) {
    for (const MessageDesc& message : round.sends)
      if (receivers_.insert(message.peer).second) receivers.push_back(message.peer);
    for (const MessageDesc& message : round.receives)
      if (senders_.insert(message.peer).second) senders.push_back(message.peer);
  }
  thread_barrier();
  if (!receivers.empty() || !senders.empty()) {
    local_.drain();  // Earlier calls use the staging pool too.
    std::byte* next = staging();
    Stream stream = comm_->setup_stream();
    comm_->group([&](nccl::Handle handle) {
      for (const int peer : receivers) nccl::send(handle, {next++, 1}, peer, stream);
      for (const int peer : senders) nccl::receive(handle, {next++, 1}, peer, stream);
    });
    local_.gpu.wait(stream, local_.options.timeout, "reach its peers through NCCL", [&] {
      comm_->poll();
      local_.bootstrap.poll_peers();
    });
  }
  thread_barrier();
}

void NcclConnection::run_watchdog(const std::stop_token& token) {
  using std::chrono::steady_clock;
  FaultMonitor& monitor = *local_.monitor;
  RankStatus& status = monitor.flags().ranks[local_.bootstrap.rank()];
  const auto read = [](Word& word) { return std::atomic_ref(word).load(); };
  const Seconds timeout = local_.options.timeout;
  const Seconds period = std::min(timeout / 4, Seconds(0.05));

  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stop_signal;
  std::array<Word, 2> last_state{};
  std::optional<std::string> failure;
  for (steady_clock::time_point last_progress = steady_clock::now(); !monitor.is_aborted();) {
    if (stop_signal.wait_for(lock, token, period, [&] { return token.stop_requested(); })) return;
    const std::array state{read(status.awaited), read(status.rounds)};
    if (state[0] == 0 || state != std::exchange(last_state, state))
      last_progress = steady_clock::now();
    try {
      comm_->poll();
    } catch (const Error& error) {
      failure = error.diagnostics()[0].message;
    }
    if (failure || steady_clock::now() - last_progress > timeout) break;
  }
  std::atomic_ref(status.blocked).store(read(status.awaited));
  monitor.abort(failure);
  comm_->abort();
}

}  // namespace tutti::cuda
