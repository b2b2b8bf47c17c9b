// Balances loads by prices. In each round every chunk gives up its way and takes the cheapest, and
// a link's price rises with its load: gently in the first round, and steeply in the last.
#pragma once

#include <tutti/compiler/synthesis/forest.h>

namespace tutti::synthesis {

/// For alltoall: a path for each of `each` chunks, from each rank to each rank, in that order.
Forest route_by_prices(const Fabric& fabric, int each);

/// The same with the least latency, and one chunk.
Forest route_by_latency(const Fabric& fabric);

/// For allreduce: trees that each carry one chunk up and the same down. It gives none where the
/// pairs that go both ways do not span the ranks.
Forest span_by_prices(const Fabric& fabric, int trees);

}  // namespace tutti::synthesis
