// Eight MI300Xs, with an Infinity Fabric link between every two, and each with a card of 400 Gb/s.
#include <tutti/topologies/families/families.h>

namespace tutti::families {

Server mi300x() {
  return with_own_cards(
      {.name = "mi300x", .ranks = 8, .all_pairs = Link{.bandwidth = 64, .latency = 0.7}}, 50);
}

}  // namespace tutti::families
