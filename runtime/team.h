// What the ranks of a communicator share, when they are threads.
#pragma once

#include <tutti/runtime/communicator.h>
#include <tutti/runtime/engine.h>
#include <tutti/runtime/thread_group.h>

#include <exception>
#include <map>
#include <mutex>
#include <variant>

namespace tutti {

struct Team : std::enable_shared_from_this<Team> {
  /// One call of `load`. The first rank to make it does the work for all.
  struct Load {
    std::variant<std::string, VerifiedSchedule, Reshard> what;  ///< A string is a path.
    std::optional<bool> in_place{};
    std::shared_ptr<Plan::State> plan{};
    std::exception_ptr error{};
    int takers = 0;
  };

  Team(int ranks, std::shared_ptr<Engine> backend, const CommunicatorOptions& options)
      : group(ranks, options.timeout),
        engine(std::move(backend)),
        slice_bytes(options.slice_bytes.value_or(engine->best_slice_bytes())) {}

  ThreadGroup group;
  std::shared_ptr<Engine> engine;
  std::int64_t slice_bytes;
  std::mutex mutex;
  std::map<int, Load> loads;  ///< By number, until every rank has taken it.
};

/// `Communicator::threads`, on any engine.
void run_team(int ranks, std::shared_ptr<Engine> engine, const CommunicatorOptions& options,
              const std::function<void(Communicator&)>& body);

}  // namespace tutti
