// From what a rank asks to load, to a Plan.
#pragma once

#include <tutti/runtime/bootstrap/bootstrap.h>

#include <map>
#include <mutex>
#include <variant>

namespace tutti {

struct PlanRequest {
  struct File {
    std::string path;
    bool may_be_for_others = false;  ///< For another number of ranks. There is then no plan.

    bool operator==(const File&) const = default;
  };

  struct BuiltIn {
    std::string_view program;
    std::optional<int> root;
    Protocol protocol = Protocol::simple;

    bool operator==(const BuiltIn&) const = default;
  };

  std::variant<File, VerifiedSchedule, Reshard, BuiltIn> what;
  std::optional<bool> in_place{};
};

struct Plan::State {
  State(const std::shared_ptr<Team>& owner, Script laid_out, std::int64_t load_number);

  std::weak_ptr<Team> team;  // only to tell whose it is

  Script script;
  std::uint64_t kind;  ///< These two are for its CallRecords.
  std::int64_t number;
  std::unique_ptr<Executor> executor;
};

/// Reads or compiles it. Gives nothing for a file that is for others.
std::optional<Script> make_script(const PlanRequest& request, const Team& team);

/// Equal for scripts that can run together.
std::uint64_t fingerprint(const Script& script);

UsageError different_loads(int rank);

/// Lets the threads of a team share their plans. The first to ask for each makes it.
class PlanCache {
 public:
  std::shared_ptr<Plan::State> take(const std::shared_ptr<Team>& team, int rank,
                                    std::int64_t number, const PlanRequest& request);

 private:
  struct Load {
    PlanRequest request;
    std::shared_ptr<Plan::State> plan{};
    std::exception_ptr error{};
    int takers = 0;
  };

  std::mutex mutex_;
  std::map<std::int64_t, Load> loads_;  // by number, until every rank has taken it
};

}  // namespace tutti
