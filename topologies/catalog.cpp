#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>
#include <tutti/topologies/topology.h>

#include <fmt/core.h>

#include <array>

namespace tutti {

Topology find_topology(std::string_view name) {
  if (same_name(name, "ndv2") || same_name(name, "dgx1")) return ndv2();

  const std::string_view family = name.substr(0, name.find(':'));
  if (same_name(family, "full")) {
    const auto ranks =
        family == name ? std::nullopt : parse_integer(name.substr(family.size() + 1));
    if (!ranks || *ranks < 1 || *ranks > limits::ranks)
      throw UsageError(
          fmt::format("topology '{}' needs a number of ranks from 1 to {}", name, limits::ranks),
          "write it like full:8");
    return full(static_cast<int>(*ranks));
  }

  constexpr std::array<std::string_view, 3> names{"full:N", "ndv2", "dgx1"};
  throw UsageError(fmt::format("unknown topology '{}'", name), suggest(names, name));
}

}  // namespace tutti
