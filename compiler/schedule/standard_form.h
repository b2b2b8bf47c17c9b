#pragma once

#include <tutti/dsl/collective.h>

#include <optional>

namespace tutti {

/// The collective that a reshard is, for a runtime that knows nothing of boxes. There is one only
/// where the boxes are equal ranges in order, and the parsers of those runtimes take the layouts.
std::optional<Collective> standard_form(const Collective& reshard);

/// What a schedule's header calls it.
CollectiveKind header_kind(const Collective& collective);

}  // namespace tutti
