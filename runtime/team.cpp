#include <tutti/dsl/limits.h>
#include <tutti/runtime/team.h>

#include <fmt/core.h>

#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace tutti {

void run_team(int ranks, std::shared_ptr<Engine> engine, const CommunicatorOptions& options,
              const std::function<void(Communicator&)>& body) {
  if (ranks < 1 || ranks > limits::ranks)
    throw UsageError(fmt::format("a communicator has 1 to {} ranks, not {}", limits::ranks, ranks));
  if (!(options.timeout.count() > 0)) throw UsageError("the time-out must be more than 0 seconds");
  const auto team = std::make_shared<Team>(ranks, std::move(engine), options);
  if (team->slice_bytes < 1 || team->slice_bytes > 1 << 30)
    throw UsageError("a slice has 1 byte to 1 GiB");

  // It is kept before the rank leaves, so the cause comes before the lost peers that it causes.
  std::exception_ptr first_error;
  const auto keep = [&](const std::exception_ptr& error) {
    const std::scoped_lock lock(team->mutex);
    if (!first_error) first_error = error;
  };
  const auto be = [&](int rank) {
    try {
      Communicator communicator(team, rank);
      body(communicator);
    } catch (...) {
      keep(std::current_exception());
    }
    team->group.leave(rank);
  };

  std::vector<std::jthread> threads;
  threads.reserve(ranks);
  try {
    while (length(threads) < ranks) threads.emplace_back(be, length(threads));
  } catch (const std::system_error& error) {
    keep(std::make_exception_ptr(EnvironmentError(
        fmt::format("cannot start a thread for rank {}: {}", threads.size(), error.what()))));
    for (int rank = length(threads); rank < ranks; ++rank) team->group.leave(rank);
  }
  threads.clear();
  if (first_error) std::rethrow_exception(first_error);
}

}  // namespace tutti
