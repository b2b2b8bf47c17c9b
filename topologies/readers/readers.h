// Topology files. Each reader takes UTF-8, and throws a UsageError at the faulty line of `file`.
#pragma once

#include <tutti/topologies/catalog.h>

#include <string>
#include <string_view>

namespace tutti {

TopologyDesc parse_topology_json(std::string_view text, const std::string& file);

/// The output of `nvidia-smi topo -m`, with whatever came along when it was pasted.
TopologyDesc parse_nvidia_smi(std::string_view text, const std::string& file,
                              const TopologyOptions& options = {});

}  // namespace tutti
