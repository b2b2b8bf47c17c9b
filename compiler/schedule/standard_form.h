// Recognizes a reshard that is equivalent to a standard collective, so that it can load in the
// MSCCL runtimes, which do not support boxes.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/collective.h>

#include <optional>

namespace tutti {

/// Returns the allreduce, allgather, reduce-scatter or alltoall that `reshard` is equivalent to.
/// Returns nullopt if there is none, or if `reshard` is not a reshard. The boxes must be
/// consecutive ranges of equal size, and the layouts' text must be short enough for the runtimes'
/// XML parser.
std::optional<Collective> standard_form(const Collective& reshard);

/// Returns the kind for the schedule's `coll` attribute: the kind of the standard form if there is
/// one, or else the collective's own.
TUTTI_PRIVATE_API CollectiveKind header_kind(const Collective& collective);

}  // namespace tutti
