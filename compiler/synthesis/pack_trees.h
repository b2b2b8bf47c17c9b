#pragma once

#include <tutti/compiler/synthesis/apportion.h>
#include <tutti/compiler/synthesis/forest.h>

namespace tutti::synthesis {

/// For large messages: the trees that were asked for, with no more on a pair than it has room for.
Forest pack_trees(const Fabric& fabric, const Apportionment& plan);

}  // namespace tutti::synthesis
