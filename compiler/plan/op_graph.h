// The lowering's IR: a graph of operations, connected by the stored values that they read and
// write. The graph has no waits or signals yet, and its slots have no indices.
//
// select_ops builds the graph, resolve_in_place_hazards rewrites it, and synchronize_ops turns it
// into an execution plan.
#pragma once

#include <tutti/compiler/plan/dataflow.h>

#include <vector>

namespace tutti {

struct OpGraph {
  /// One copy of a value in memory. Unless it is an input, exactly one operation writes it.
  struct StoredValue {
    Operand operand{};
    int writer = none;  ///< Index into `ops`, or `none` for an input.
    int step = none;    ///< If a peer stores it, the StepGraph node of the receiving step.
  };

  struct Op {
    int rank = 0;
    int level = 0;  ///< Higher than the level of every operation that it depends on.
    ChunkRange chunks{};
    int divisor = 1;
    std::int64_t box_elements = 0;
    std::vector<int> sources{};  ///< Indices into `stored`, as are the targets.
    std::vector<int> targets{};
    /// The write-after-read dependencies of an in-place collective: the operations that read an
    /// input which this one overwrites.
    std::vector<int> war_dependencies{};
  };

  std::vector<StoredValue> stored;
  std::vector<Op> ops;
};

/// Returns the output part of `rank` that shares its memory with `input_part`. Returns `none` if
/// there is no such part, which is always so out of place.
int aliased_output_part(const Collective& collective, int rank, int input_part);

/// Builds the operations. Folds chains of reductions into one operation each, and chooses where
/// each value is stored and which rank moves each hop. For example, on one rank:
///
///   t = a + b;  u = t + c;  output = u    =>    output = a + b + c
///
/// The result treats an in-place output as separate from the input, so it may still have
/// write-after-read hazards.
OpGraph select_ops(const Dataflow& dataflow, const LoweringOptions& options);

/// Resolves the write-after-read hazards of an in-place collective, by ordering each store to an
/// output after the reads of the input that it overwrites. If one of those reads is not at a lower
/// level, the value goes to a slot, and a new operation copies it to the output later. Every
/// dependency therefore still points to a lower level.
void resolve_in_place_hazards(OpGraph& graph, const Collective& collective);

/// Numbers the slots, groups the operations by rank and level, and turns the dependencies between
/// ranks into waits, signals and credits.
ExecutionPlan synchronize_ops(OpGraph graph, const Collective& collective,
                              const LoweringOptions& options);

}  // namespace tutti
