#pragma once

#include <tutti/programs/synthesis/apportion.h>
#include <tutti/programs/synthesis/forest.h>

namespace tutti::synthesis {

/// For large messages: the trees that were asked for, with no more on a pair than it has room for.
Forest pack_trees(const Fabric& fabric, const Apportionment& plan);

}  // namespace tutti::synthesis
