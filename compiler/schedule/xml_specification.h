#pragma once

#include <tutti/compiler/schedule/xml_document.h>

namespace tutti {

/// Reads the <tutti> element of a custom collective or a reshard, once the header has been read.
Collective read_specification(XmlDocument& document, pugi::xml_node node, const Schedule& schedule);

}  // namespace tutti
