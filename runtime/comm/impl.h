// The state behind a Communicator: what one rank has called and loaded.
#pragma once

#include <tutti/runtime/comm/algorithm_selector.h>

#include <algorithm>
#include <utility>

namespace tutti {

class Communicator::Impl {
 public:
  Impl(std::shared_ptr<Team> own_team, int own_rank)
      : team(std::move(own_team)),
        rank(own_rank),
        selector(team->ranks(), team->options().backend) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() { team->leave(rank); }

  /// Even a bad argument fails the whole team: its peers are in the call, and would meet the next.
  template <class Work>
  void guard(Work work) {
    try {
      work();
    } catch (...) {
      team->abandon(rank, std::current_exception());
    }
  }

  /// One call, within `guard`.
  template <class Work>
  void perform(CallRecord call, Work work) {
    call.follow(calls_, history_);
    calls_ = call.number;
    history_ = call.history;
    team->begin(rank, call);
    work();
    team->end(rank);
  }

  /// Within `guard`.
  void run(Plan::State& plan, const Input& input, const Output& output, const RunOptions& options);

  /// One call, in which every rank does `work`. If that throws on any, or they do not all give the
  /// same fingerprint, all throw, and the team stays whole.
  void attempt_together(const std::function<std::uint64_t()>& work);

  /// Null for a file that is for others.
  std::shared_ptr<Plan::State> load(const PlanRequest& request);

  template <class Test>
  const Plan* find_reshard(Test test) {
    const auto found = std::ranges::find_if(reshards, test, &std::pair<Reshard, Plan>::first);
    if (found == reshards.end()) return nullptr;
    std::rotate(reshards.begin(), found, found + 1);
    return &reshards.front().second;
  }

  const std::shared_ptr<Team> team;
  const int rank;
  AlgorithmSelector selector;
  std::vector<std::pair<Reshard, Plan>> reshards;  ///< The last used first.

 private:
  std::uint64_t calls_ = 0;
  std::uint64_t history_ = 0;
  std::int64_t loads_ = 0;
};

}  // namespace tutti
