// Infers which collective a schedule computes, from the symbolic values in its outputs.
#pragma once

#include <tutti/compiler/verify/symbolic_state.h>
#include <tutti/dsl/collective.h>

#include <optional>

namespace tutti {

/// Returns `collective` with the root that best matches the outputs. If the outputs are correct for
/// some root, the result has such a root. A collective without a root is returned unchanged.
Collective with_best_root(const Collective& collective, const SymbolicOutputs& state);

/// Tries each standard CollectiveKind in turn, with its likeliest root, and returns the first that
/// the steps compute correctly, or nullopt. Ignores the collective and the root in the schedule's
/// header. `order` is an order in which the StepGraph's nodes can run.
std::optional<Collective> recognize_collective(const Schedule& schedule,
                                               const StepGraph& step_graph,
                                               std::span<const int> order, bool in_place);

/// Returns a custom collective whose outputs are exactly those in `state`, with the buffer sizes of
/// `sizes` and parts that are as large as possible. Throws a ProgramError, located at `file`, if
/// the outputs have too many contributions to list.
Collective infer_custom_collective(const Collective& sizes, const SymbolicOutputs& state,
                                   const std::string& file);

}  // namespace tutti
