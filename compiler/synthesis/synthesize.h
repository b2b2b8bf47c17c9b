// From a topology to a schedule, with no solver. Each method makes a design, `write_program` turns
// that into a program of the DSL, and the simulator chooses among what the compiler makes of them.
#pragma once

#include <tutti/compiler/synthesis/candidate.h>

#include <cstdint>
#include <memory>
#include <optional>

namespace tutti {

/// The size at which designs for large messages are compared.
inline constexpr std::int64_t large_message_bytes = 1 << 30;

constexpr bool can_synthesize(CollectiveKind kind) {
  return kind != CollectiveKind::gather && kind != CollectiveKind::scatter &&
         kind != CollectiveKind::custom;
}

class Synthesizer {
 public:
  /// The MSCCL runtimes select a schedule only for counts that divide into its chunks.
  enum class Chunks : std::uint8_t { any, powers_of_two };

  /// Does the work that is the same for every size. The topology must outlive it. Throws a
  /// UsageError for a goal that makes no sense, and a ProgramError where nothing fits the target.
  Synthesizer(const Topology& topology, const Goal& goal, Chunks chunks = Chunks::any);
  Synthesizer(const Synthesizer&) = delete;
  Synthesizer& operator=(const Synthesizer&) = delete;
  ~Synthesizer();

  /// With no size, it has the most bandwidth that was found. The same arguments give the same
  /// schedule.
  Candidate best_for(std::optional<std::int64_t> bytes = {}) const;

 private:
  struct State;
  std::unique_ptr<const State> state_;
};

}  // namespace tutti
