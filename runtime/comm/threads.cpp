// Implements Communicator::threads, which starts the ranks as threads.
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

  // A rank records its error before it leaves the bootstrap. So the first error is the root cause,
  // and not a lost-peer error that follows from it.
  std::mutex mutex;
  std::exception_ptr first_error;
  const auto record_error = [&](const std::exception_ptr& error) {
    const std::scoped_lock lock(mutex);
    if (!first_error) first_error = error;
  };
  const auto rank_main = [&](int rank) {
    const auto bootstrap = std::make_shared<ShmBootstrap>(group, rank);
    std::optional<Communicator> communicator;
    try {
      body(communicator.emplace(make_communicator(bootstrap, resolved)));
    } catch (...) {
      record_error(std::current_exception());
    }
  };

  std::vector<std::jthread> threads;
  threads.reserve(ranks);
  try {
    while (length(threads) < ranks) threads.emplace_back(rank_main, length(threads));
  } catch (const std::system_error& error) {
    record_error(std::make_exception_ptr(EnvironmentError(
        fmt::format("cannot start a thread for rank {}: {}", threads.size(), error.what()))));
    for (int rank = length(threads); rank < ranks; ++rank) ShmBootstrap(group, rank).leave();
  }
  threads.clear();
  if (first_error) std::rethrow_exception(first_error);
}

}  // namespace tutti
