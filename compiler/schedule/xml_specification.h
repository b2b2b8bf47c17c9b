// Reads the <tutti> element, which holds the specification of a custom collective or a reshard.
#pragma once

#include <tutti/compiler/schedule/xml_document.h>

namespace tutti {

/// Returns the collective that `node` specifies. `schedule` must already have its header fields.
/// Throws a UsageError if the element is invalid.
Collective read_specification(XmlDocument& document, pugi::xml_node node, const Schedule& schedule);

}  // namespace tutti
