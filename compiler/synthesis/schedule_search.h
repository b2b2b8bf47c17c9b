// Searches for a fast schedule for one message size. It compiles tree algorithms with several
// channel assignments (see write_program.h), and improves the best ones by hill climbing. Schedules
// are compared by their cost, which is the simulated time plus small penalties for thread blocks
// and steps.
#pragma once

#include <tutti/compiler/synthesis/candidate.h>
#include <tutti/compiler/synthesis/write_program.h>

#include <cstdint>
#include <exception>
#include <limits>

namespace tutti::synthesis {

/// The load that an algorithm puts on the ranks and links, before chunks are split into sub-chunks.
struct LoadStats {
  LoadStats(const TreeAlgorithm& algorithm, const RankGraph& graph);

  std::int64_t transfers = 0;
  int max_transfers = 0;  ///< The most sends plus receives on one rank.
  int max_peers = 0;      ///< The most ranks that one rank sends to, or receives from.
  int depth = 0;          ///< The longest chain of dependent transfers.
  double peak = 0;        ///< The most chunks on a link per GB/s of its usable bandwidth.
};

/// The topology, the graph and the goal must outlive the search.
class ScheduleSearch {
 public:
  ScheduleSearch(const Topology& topology, const RankGraph& graph, const Goal& goal,
                 std::int64_t bytes)
      : topology_(topology), graph_(graph), goal_(goal), bytes_(bytes) {}

  /// Compiles the algorithm with a guessed channel assignment, which it shrinks until the schedule
  /// fits the target. Skips an algorithm whose link loads alone make it slower than the best so
  /// far. The algorithm must outlive the search.
  void add_algorithm(const TreeAlgorithm& algorithm, Protocol protocol);

  /// Returns true if the algorithm fits the target with no sub-chunks and one channel per pair,
  /// either with or without `merge_adjacent`.
  bool fits(const TreeAlgorithm& algorithm);

  /// Hill-climbs from each of the best few algorithms, until its time is at most `slack` times the
  /// bound from its link loads, no neighboring assignment is better, or its budget for compiling is
  /// spent.
  void refine(double slack);

  /// Returns the best candidate. If nothing fit the target, rethrows the compiler's last error.
  Candidate take_best() &&;

 private:
  static constexpr double infeasible = std::numeric_limits<double>::infinity();

  struct Score {
    double time = infeasible;  ///< Predicted, in microseconds.
    double cost = infeasible;  ///< The time, plus small penalties for thread blocks and steps.
  };

  /// An algorithm under one protocol, with the best channel assignment found for it.
  struct Entry {
    const TreeAlgorithm* algorithm;
    LoadStats stats;
    Protocol protocol;
    ChannelAssignment assignment{};
    Score score{};
  };

  double chunk_bytes(const TreeAlgorithm& algorithm) const;
  double link_time(const Entry& entry) const;
  ChannelAssignment guess_assignment(const Entry& entry) const;
  Score evaluate(const Entry& entry, const ChannelAssignment& assignment);
  void hill_climb(Entry& entry, double slack);

  const Topology& topology_;
  const RankGraph& graph_;
  const Goal& goal_;
  std::int64_t bytes_;
  std::vector<Entry> entries_;
  std::optional<Candidate> best_;
  double best_cost_ = infeasible;
  std::exception_ptr last_error_;
};

}  // namespace tutti::synthesis
