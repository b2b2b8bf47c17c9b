#include <tutti/topologies/topology.h>

namespace tutti {

Topology full(int ranks) {
  return Topology::complete("full:" + std::to_string(ranks), ranks, /*bandwidth=*/25,
                            /*latency=*/0.7);
}

}  // namespace tutti
