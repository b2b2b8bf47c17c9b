// Azure's NDv2 and NVIDIA's DGX-1: two sockets of four V100s. Each socket is fully linked, and each
// GPU is linked to its twin in the other. A V100 has six NVLinks for these four neighbours, so the
// pairs along one ring get two. The one network card is beside GPUs 0 and 1.
#include <tutti/topologies/families/families.h>

#include <array>

namespace tutti::families {

Server ndv2() {
  constexpr int ranks = 8;
  constexpr int seats = 4;
  constexpr std::array doubled_ring{0, 1, 3, 2, 6, 7, 5, 4};

  Server server{.cards = {{0, 1}}, .card_bandwidth = 12.5};
  TopologyDesc& plan = server.inside = {.name = "ndv2", .ranks = ranks};
  for (int a = 0; a < ranks; ++a) {
    for (int b = 0; b < a; ++b)
      if (a / seats == b / seats || a % seats == b % seats) plan.add_duplex(nvlink.between(a, b));
    plan.add_duplex(nvlink.between(doubled_ring[a], doubled_ring[(a + 1) % ranks]));
  }
  return server;
}

}  // namespace tutti::families
