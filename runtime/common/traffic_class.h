// Separates collective from point-to-point traffic, as the two contexts of an MPI communicator do.
// Each class has its own connections, and may run on its own thread, so neither waits for the
// other.
#pragma once

#include <cstdint>

namespace tutti {

enum TrafficClass : std::uint8_t { collective_traffic, p2p_traffic, traffic_classes };

}  // namespace tutti
