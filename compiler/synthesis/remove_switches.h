#pragma once

#include <tutti/compiler/synthesis/rooms.h>

namespace tutti::synthesis {

/// Deals each link's room out to the pairs whose route takes it, as evenly as leaves every cut room
/// for the trees. Gives nothing where the pairs' rooms are then too few: a switch cannot copy a
/// message, and a pair cannot choose its route. Each `attempt` deals in another order.
std::optional<Rooms> remove_switches(const Fabric& fabric, const Demand& demand, Rooms link_rooms,
                                     int attempt);

}  // namespace tutti::synthesis
