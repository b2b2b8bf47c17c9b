// From what the steps leave in the outputs, back to a collective.
#pragma once

#include <tutti/compiler/verify/outcome.h>
#include <tutti/dsl/collective.h>

#include <optional>

namespace tutti {

/// The same collective with the root that fits, or failing that with the likeliest.
Collective with_best_root(const Collective& collective, const Outcome& outcome);

/// The standard collective that the schedule would be right for if its header named it, if any.
std::optional<Collective> recognize(const Schedule& schedule, const StepGraph& step_graph,
                                    std::span<const int> order, bool in_place);

/// A custom collective that asks for whatever the steps leave, in parts as large as they can be.
/// Throws a ProgramError, at the schedule's `file`, where that would be too large to list.
Collective describe_outcome(const Collective& sizes, const Outcome& outcome,
                            const std::string& file);

}  // namespace tutti
