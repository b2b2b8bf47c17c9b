#pragma once

#include <tutti/compiler/synthesis/apportion.h>
#include <tutti/compiler/synthesis/forest.h>

namespace tutti::synthesis {

/// For middle sizes, by the method of TACOS (arXiv 2304.05301). Whenever a pair is free, it takes
/// the rarest chunk that its sender has, and its receiver neither has nor awaits. The pairs have
/// the shares of their links that `plan` gives them. Each root has `each` chunks of `chunk_bytes`.
Forest match_in_time(const Fabric& fabric, const Apportionment& plan, int each, double chunk_bytes);

}  // namespace tutti::synthesis
