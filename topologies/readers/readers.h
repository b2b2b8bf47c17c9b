// The parsers for topology files. Each takes UTF-8 text, and throws a UsageError that points at the
// invalid line of `file`.
#pragma once

#include <tutti/topologies/catalog.h>

#include <string>
#include <string_view>

namespace tutti {

TopologyDesc parse_topology_json(std::string_view text, const std::string& file);

/// Parses the output of `nvidia-smi topo -m`. Ignores shell prompts, color codes and other text
/// that was pasted along with the table.
TopologyDesc parse_nvidia_smi(std::string_view text, const std::string& file,
                              const TopologyOptions& options = {});

}  // namespace tutti
