// Starts ranks as threads.
#include <tutti/dsl/support/index.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/runtime/team/shared_team.h>

#include <fmt/core.h>
#include <sched.h>

#include <system_error>
#include <thread>
#include <utility>

namespace tutti {

int usable_cores() {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(std::thread::hardware_concurrency());
}

void Communicator::threads(int ranks, const std::function<void(Communicator&)>& body,
                           const CommunicatorOptions& options) {
  check_options(ranks, options);
  require_no_mpi(options);
  const CommunicatorOptions settled = spread_over_gpus(options);
  const auto team = std::make_shared<SharedTeam>(ranks, settled, ranks <= usable_cores());

  // It is kept before the rank leaves, so the cause comes before the lost peers that it causes.
  std::mutex mutex;
  std::exception_ptr first_error;
  const auto keep = [&](const std::exception_ptr& error) {
    const std::scoped_lock lock(mutex);
    if (!first_error) first_error = error;
  };
  const auto be = [&](int rank) {
    std::optional<Communicator> communicator;
    try {
      body(communicator.emplace(with_backend(team, rank, settled), rank));
    } catch (...) {
      keep(std::current_exception());
    }
  };

  std::vector<std::jthread> threads;
  threads.reserve(ranks);
  try {
    while (length(threads) < ranks) threads.emplace_back(be, length(threads));
  } catch (const std::system_error& error) {
    keep(std::make_exception_ptr(EnvironmentError(
        fmt::format("cannot start a thread for rank {}: {}", threads.size(), error.what()))));
    for (int rank = length(threads); rank < ranks; ++rank) team->leave(rank);
  }
  threads.clear();
  if (first_error) std::rethrow_exception(first_error);
}

}  // namespace tutti
