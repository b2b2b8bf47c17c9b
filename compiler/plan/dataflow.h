// The dataflow of a schedule: how each output is computed from the inputs, and over which links.
//
// Copies, scratch indices, channels and thread blocks do not appear, nor does a value that reaches
// no output. Chunk k of an output part depends only on chunk k of input parts, so each k has its
// own graph. Adjacent chunks with equal graphs share one.
#pragma once

#include <tutti/compiler/plan/execution_plan.h>
#include <tutti/compiler/verify/verified_schedule.h>
#include <tutti/dsl/api.h>

#include <vector>

namespace tutti {

struct DataflowNode {
  enum class Kind : std::uint8_t {
    input,     ///< Part `part` of the rank's input.
    hop,       ///< The value `a`, carried from its rank to this one.
    reduce,    ///< The reduction of `a` and `b`, which are on this rank.
    divide,    ///< The value `a`, which other nodes need undivided, divided by `divisor`.
    identity,  ///< The identity element of the reduction.
  };

  Kind kind = Kind::input;
  int rank = 0;
  int a = none;  ///< Operands, as indices into the graph's `nodes`.
  int b = none;
  int part = none;
  int divisor = 1;  ///< Under avg, the result of a `reduce` or a `divide` is divided by this.
  int step = none;  ///< For a hop, the StepGraph node of the step that receives it.
};

struct DataflowOutput {
  int node = 0;  ///< The value to store. The output is on this node's rank.
  int part = 0;

  bool operator==(const DataflowOutput&) const = default;
};

/// The computation that is applied to each chunk in `chunks`, which is a range of indices within a
/// part.
struct DataflowGraph {
  ChunkRange chunks{};
  std::vector<DataflowNode> nodes{};  ///< In topological order: operands come first.
  std::vector<DataflowOutput> outputs{};
};

struct Dataflow {
  Collective collective;
  std::vector<DataflowGraph> graphs{};  ///< Sorted by chunk range.
};

/// Returns the dataflow for calls in place, or out of place. Throws a UsageError if the schedule
/// does not allow that mode.
TUTTI_PRIVATE_API Dataflow build_dataflow(const VerifiedSchedule& schedule, bool in_place);

}  // namespace tutti
