// From what the steps leave in the outputs, back to a collective.
#pragma once

#include <tutti/compiler/verify/outcome.h>
#include <tutti/dsl/collective.h>

#include <optional>

namespace tutti {

/// The same collective with the root that fits, or failing that with the likeliest.
Collective with_best_root(const Collective& collective, const Outcome& outcome);

/// The standard collective that the steps compute on buffers like those of `sizes`, if any.
std::optional<Collective> recognize(const Collective& sizes, const Outcome& outcome);

/// A custom collective that asks for whatever the steps leave, in parts as large as they can be.
Collective describe_outcome(const Collective& sizes, const Outcome& outcome);

}  // namespace tutti
