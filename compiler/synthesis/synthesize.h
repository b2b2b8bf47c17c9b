// Synthesizes a schedule for a collective on a topology, with no external solver. There are three
// stages: AlgorithmGenerator finds tree algorithms, write_program turns each into a DSL program,
// and ScheduleSearch compiles those and keeps the one that the simulator predicts to be fastest.
#pragma once

#include <tutti/compiler/synthesis/candidate.h>
#include <tutti/dsl/api.h>

#include <cstdint>
#include <memory>
#include <optional>

namespace tutti {

/// The size at which algorithms are compared when the caller gives none.
inline constexpr std::int64_t large_message_bytes = 1 << 30;

constexpr bool can_synthesize(CollectiveKind kind) {
  return kind != CollectiveKind::gather && kind != CollectiveKind::scatter &&
         kind != CollectiveKind::custom;
}

class TUTTI_PRIVATE_API Synthesizer {
 public:
  /// The chunk counts that synthesis may use. An MSCCL runtime selects a schedule only if the
  /// element count is a multiple of its chunk count, so a schedule with a power of two applies to
  /// more calls.
  enum class Chunks : std::uint8_t { any, powers_of_two };

  /// Does the work that does not depend on the message size. The topology must outlive the
  /// synthesizer. Throws a UsageError if the goal is invalid or cannot be synthesized.
  Synthesizer(const Topology& topology, const Goal& goal, Chunks chunks = Chunks::any);
  Synthesizer(const Synthesizer&) = delete;
  Synthesizer& operator=(const Synthesizer&) = delete;
  ~Synthesizer();

  /// Returns the best schedule found for calls in which the larger of a rank's input and output has
  /// `bytes` bytes. Without `bytes`, it tries only the algorithms with the highest bandwidth, and
  /// compares their schedules at `large_message_bytes`. The result is deterministic. Throws a
  /// ProgramError if nothing fits the target.
  Candidate best_for(std::optional<std::int64_t> bytes = {}) const;

 private:
  struct State;
  std::unique_ptr<const State> state_;
};

}  // namespace tutti
