// A plan with its indices resolved: what each operation reads, writes, signals and waits for, as
// MSCCL++'s executor does it. Nothing here depends on the size of a call.
#pragma once

#include <tutti/compiler/mscclpp/plan.h>
#include <tutti/compiler/verify/findings.h>

#include <optional>
#include <string>
#include <vector>

namespace tutti::mscclpp {

/// In place, only the larger of `input` and `output` is used, or `input` if they are equal.
enum class Space : std::uint8_t { input, output, scratch, packets };

/// The first chunk of a range.
struct Location {
  int rank = 0;
  Space space = Space::input;
  int chunk = 0;
  /// With double scratch, every second call uses the second half for this range.
  bool alternates = false;
};

/// `targets = (sources[0] + sources[1]) + ...`, on `chunks` chunks.
struct Move {
  std::vector<Location> sources{};
  std::vector<Location> targets{};
  int chunks = 1;
};

/// What thread k alone does for entry k of an operation on counters or ports.
struct Entry {
  int waits_on = none;  ///< A counter.
  /// If set, the thread queues a request on this port, which does the move and then the signal.
  int port = none;
  std::optional<Move> move{};
  int signals = none;    ///< A counter.
  bool flushes = false;  ///< The thread waits until the port has finished the request.
};

/// The block's threads share the moves, and wait for the packets that those read. If there are also
/// entries, the threads are joined before them.
struct Instruction {
  const Operation* op = nullptr;
  const Operation* pipeline = nullptr;  ///< The one that contains it, if any.
  int block = 0;                        ///< An index into `ResolvedPlan::blocks`.
  std::vector<Move> moves{};
  std::vector<Entry> entries{};
  int barrier = none;  ///< For a barrier of several blocks.
};

struct ResolvedBlock {
  int rank = 0;
  int id = 0;
  std::vector<Instruction> instructions{};  ///< One for each of the block's `ops`.
};

/// One end of a channel, or a semaphore.
struct Counter {
  int initial = 0;
  std::string name{};  ///< Such as "semaphore 2 of rank 0".
};

struct Barrier {
  std::vector<int> blocks{};
};

struct ResolvedPlan {
  const Plan* plan = nullptr;
  std::vector<ResolvedBlock> blocks{};
  std::vector<Counter> counters{};
  std::vector<Barrier> barriers{};
  int ports = 0;

  /// Returns where chunk `index` of a rank's input or output is.
  Location locate(int rank, BufferKind buffer, int index) const;

  /// Returns text such as "rank 0, block 1, operation 3 (put)". The operations in a pipeline that
  /// is operation 2 are 2.0, 2.1 and so on.
  std::string describe(const Instruction& instruction) const;
};

/// Calls `visit(move)` for each move of the block's threads and of its ports.
template <class Visit>
void for_each_move(const Instruction& instruction, const Visit& visit) {
  for (const Move& move : instruction.moves) visit(move);
  for (const Entry& entry : instruction.entries)
    if (entry.move) visit(*entry.move);
}

/// Calls `visit(instruction, location, chunks)` for each source and target in the plan.
template <class Visit>
void for_each_range(const ResolvedPlan& resolved, const Visit& visit) {
  for (const ResolvedBlock& block : resolved.blocks)
    for (const Instruction& instruction : block.instructions)
      for_each_move(instruction, [&](const Move& move) {
        for (const Location& source : move.sources) visit(instruction, source, move.chunks);
        for (const Location& target : move.targets) visit(instruction, target, move.chunks);
      });
}

/// Returns text such as "output[2] of rank 1".
std::string describe(const Location& location);

/// Reports `malformed` errors, and `hazard` warnings where the executor does not do what an
/// operation appears to say. The buffers' sizes must suit the in-place mode. `plan` must outlive
/// the result, which is valid only if there is no error.
ResolvedPlan resolve(const Plan& plan, Findings& findings);

}  // namespace tutti::mscclpp
