// For which calls a runtime runs a schedule that it has loaded. It gives all others to NCCL, and
// does not say so.
#pragma once

#include <tutti/compiler/schedule/schedule.h>
#include <tutti/compiler/schedule/targets.h>

#include <optional>
#include <string>

namespace tutti {

struct Selection {
  std::optional<std::string> never{};  ///< The cause, if there is no such call.
  std::string calls{};                 ///< "in place, up to 1 GiB".
};

Selection find_selection(const Schedule& schedule, const TargetRules& rules);

/// What the `count` of an NCCL call must be a multiple of.
int count_multiple(const Schedule& schedule, const Collective& collective);

}  // namespace tutti
