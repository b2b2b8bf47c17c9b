// Predicts how long a schedule takes on a topology. playback.h has the model, and cost_model.h its
// constants. A size counts the larger buffer, and times are microseconds.
#pragma once

#include <tutti/compiler/simulate/playback.h>
#include <tutti/compiler/verify/verify.h>

#include <cstdint>
#include <optional>
#include <vector>

namespace tutti {

/// What one step does in one pass.
struct Span {
  int step = 0;
  int pass = 0;
  double start = 0;
  double end = 0;
};

/// The chain of waits that ends last. Its five parts add up to the whole time.
struct CriticalPath {
  std::vector<Span> spans{};
  double launch = 0;
  double hops = 0;
  double links = 0;   ///< In messages that a link held back.
  double blocks = 0;  ///< In those that went as fast as a block can.
  double later_passes = 0;
};

struct Prediction {
  double time = 0;
  std::int64_t passes = 1;
  /// Of very many passes only the first are played. The rest take as long as the last of those.
  int played_passes = 1;
  bool hangs = false;         ///< Then the rest tells how far it gets.
  std::vector<Span> spans{};  ///< Each begins after all that it needs has begun.
  CriticalPath path{};
};

class Simulator {
 public:
  /// Throws a UsageError if the two differ in their ranks, and a ProgramError at a step that has no
  /// link.
  Simulator(const VerifiedSchedule& verified, const Topology& topology,
            const CostModel& model = {});

  /// For a schedule that may be faulty. The wiring must outlive the simulator.
  Simulator(const Schedule& schedule, const StepGraph& step_graph, const Topology& topology,
            const CostModel& model = {});

  /// The links that it uses, the busiest first.
  std::vector<LinkLoad> loads() const;

  /// The algbw at which the busiest link would run at its line rate. Nothing if it uses none.
  std::optional<double> link_algbw() const;

  /// Infinite where it hangs.
  double time(std::int64_t bytes) const;

  /// At most `time`, and it costs nothing.
  double min_time(std::int64_t bytes) const;

  Prediction predict(std::int64_t bytes) const;

 private:
  int passes_to_play(const Passes& passes) const;
  double extrapolate(const Passes& passes, int played, double played_time) const;

  std::optional<VerifiedSchedule> owner_;
  Course course_;
};

/// In GB/s.
constexpr double algbw(std::int64_t bytes, double time) {
  return static_cast<double>(bytes) / time / 1e3;
}

}  // namespace tutti
