// Machines in which all of each GPU's NVLinks go to NVSwitches, which act as one.
#include <tutti/topologies/families/families.h>

namespace tutti::families {
namespace {

TopologyDesc round_a_switch(const char* name, int gpus, int nvlinks) {
  TopologyDesc plan{.name = name, .ranks = gpus};
  const int hub = plan.add_switch("nvswitch0");
  for (int gpu = 0; gpu < gpus; ++gpu)
    plan.add_duplex({gpu, hub, nvlinks * nvlink.bandwidth, nvswitch_latency});
  return plan;
}

}  // namespace

/// Sixteen V100s, and a card of 100 Gb/s for every two.
Server dgx2() {
  Server server{.inside = round_a_switch("dgx2", 16, /*nvlinks=*/6), .card_bandwidth = 12.5};
  for (int gpu = 0; gpu < server.inside.ranks; gpu += 2) server.cards.push_back({gpu, gpu + 1});
  return server;
}

/// Eight A100s, each with a card of 200 Gb/s.
Server ndv4() { return with_own_cards(round_a_switch("ndv4", 8, /*nvlinks=*/12), 25); }

/// Eight H100s, each with a card of 400 Gb/s.
Server ndv5() { return with_own_cards(round_a_switch("ndv5", 8, /*nvlinks=*/18), 50); }

}  // namespace tutti::families
