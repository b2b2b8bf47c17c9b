// Predicts how long a schedule takes on a topology. event_simulator.h describes the model, and
// cost_model.h has its constants. Sizes are bytes of the larger of a rank's input and output, and
// times are microseconds.
#pragma once

#include <tutti/compiler/simulate/event_simulator.h>
#include <tutti/compiler/verify/verify.h>
#include <tutti/dsl/api.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace tutti {

/// The time that one step takes in one iteration.
struct Span {
  int step = 0;
  int iteration = 0;
  double start = 0;
  double end = 0;
};

/// The chain of dependent steps that ends last. Its five times add up to the predicted time.
struct CriticalPath {
  std::vector<Span> spans{};
  double launch = 0;
  double hops = 0;              ///< The latency between dependent steps.
  double links = 0;             ///< The time of messages that a link limited.
  double blocks = 0;            ///< The time of messages that their thread block limited.
  double later_iterations = 0;  ///< The time of the iterations that were extrapolated.
};

struct Prediction {
  double time = 0;
  std::int64_t iterations = 1;
  /// If there are very many iterations, only this many are simulated. The time of the rest is
  /// extrapolated from the steady state.
  int simulated_iterations = 1;
  bool hangs = false;         ///< If true, the other fields describe the run up to the deadlock.
  std::vector<Span> spans{};  ///< Each starts after the spans that it depends on have started.
  CriticalPath path{};
};

class TUTTI_PRIVATE_API Simulator {
 public:
  /// Throws a UsageError if the schedule and the topology have different numbers of ranks, and a
  /// ProgramError if a step sends between ranks with no route.
  Simulator(const VerifiedSchedule& verified, const Topology& topology,
            const CostModel& model = {});

  /// Simulates a schedule that may have failed verification. All chunks are taken to be of equal
  /// size, even in a reshard. `step_graph` must outlive the simulator.
  Simulator(const Schedule& schedule, const StepGraph& step_graph, const Topology& topology,
            const CostModel& model = {});

  /// Returns the links that the schedule uses, in descending order of bytes per unit of bandwidth.
  std::vector<LinkLoad> loads() const;

  /// Returns the algorithm bandwidth, in GB/s, at which the busiest link would run at its line
  /// rate, or nullopt if the schedule uses no link.
  std::optional<double> link_algbw() const;

  /// Returns the predicted time, or infinity if the schedule deadlocks at this size.
  double time(std::int64_t bytes) const;

  /// Returns a lower bound on time(bytes), without simulating.
  double min_time(std::int64_t bytes) const;

  /// Returns the predicted time, with a timeline and the critical path.
  Prediction predict(std::int64_t bytes) const;

 private:
  int iterations_to_simulate(const IterationSplit& split) const;
  double extrapolate(const IterationSplit& split, int simulated, double simulated_time) const;

  std::optional<VerifiedSchedule> owner_;  // keeps the step graph alive
  RoutedSchedule routed_;
};

/// Returns the algorithm bandwidth in GB/s, for a `time` in microseconds.
constexpr double algbw(std::int64_t bytes, double time) {
  return static_cast<double>(bytes) / time / 1e3;
}

}  // namespace tutti
