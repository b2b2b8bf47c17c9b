// What synthesis and tuning are asked for, and what they choose among.
#pragma once

#include <tutti/compiler/simulate/simulator.h>
#include <tutti/dsl/program.h>

#include <memory>
#include <optional>
#include <string>

namespace tutti {

struct Goal {
  CollectiveKind kind = CollectiveKind::allreduce;
  int root = 0;
  bool in_place = false;
  /// Instances and a protocol that are set here are not searched.
  CompileOptions options{};
  std::optional<double> block_bandwidth{};  ///< For the cost model.

  Target target() const { return options.target.value_or(Target::tutti); }
  CostModel model() const { return {target(), block_bandwidth}; }

  /// Throws a UsageError for a root that the topology lacks, or one too large or cut in two.
  void check(const Topology& topology) const;
};

/// All that it takes to compile one schedule.
struct Recipe {
  std::string method{};  ///< A library program's name, or "packed trees".
  std::shared_ptr<const Program> program{};
  CompileOptions options{};
};

struct Candidate {
  /// Throws a ProgramError where it does not fit the goal's target, or would hang an A100 there.
  Candidate(Recipe how, const Topology& topology, const Goal& goal);

  Recipe recipe;
  VerifiedSchedule verified;
  Simulator simulator;

  int max_blocks() const;  ///< On one rank.
};

}  // namespace tutti
