// Starts ranks as threads.
#include <tutti/dsl/support/index.h>
#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/comm/backends.h>

#include <fmt/core.h>

#include <system_error>
#include <thread>
#include <utility>

namespace tutti {

void Communicator::threads(int ranks, const std::function<void(Communicator&)>& body,
                           const CommunicatorOptions& options) {
  check_options_without_mpi(ranks, options);
  const CommunicatorOptions resolved = spread_over_gpus(options);
  const auto group =
      ShmBootstrap::Group::of_threads(ranks, {options.timeout, ranks <= usable_cores()});

  // It is kept before the rank leaves, so the cause comes before the lost peers that it causes.
  std::mutex mutex;
  std::exception_ptr first_error;
  const auto keep = [&](const std::exception_ptr& error) {
    const std::scoped_lock lock(mutex);
    if (!first_error) first_error = error;
  };
  const auto rank_main = [&](int rank) {
    const auto bootstrap = std::make_shared<ShmBootstrap>(group, rank);
    std::optional<Communicator> communicator;
    try {
      body(communicator.emplace(make_communicator(bootstrap, resolved)));
    } catch (...) {
      keep(std::current_exception());
    }
  };

  std::vector<std::jthread> threads;
  threads.reserve(ranks);
  try {
    while (length(threads) < ranks) threads.emplace_back(rank_main, length(threads));
  } catch (const std::system_error& error) {
    keep(std::make_exception_ptr(EnvironmentError(
        fmt::format("cannot start a thread for rank {}: {}", threads.size(), error.what()))));
    for (int rank = length(threads); rank < ranks; ++rank) ShmBootstrap(group, rank).leave();
  }
  threads.clear();
  if (first_error) std::rethrow_exception(first_error);
}

}  // namespace tutti
