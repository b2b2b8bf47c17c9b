// Recognizes a reshard that is equivalent to a standard collective, so that it can load in the
// MSCCL runtimes, which do not support boxes.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/collective.h>

#include <optional>

namespace tutti {

/// Returns the standard form of `reshard`: the allreduce, allgather, reduce-scatter or alltoall
/// that it is equivalent to. Returns nullopt if there is none, or if `reshard` is not a reshard.
/// Also returns nullopt unless the boxes are consecutive ranges of equal size, and the text of the
/// layouts and of the slice is short enough for the runtimes' XML parser.
std::optional<Collective> standard_form(const Collective& reshard);

/// Returns the kind for the schedule's `coll` attribute: the kind of the standard form if there is
/// one, or else the collective's own.
TUTTI_PRIVATE_API CollectiveKind header_kind(const Collective& collective);

}  // namespace tutti
