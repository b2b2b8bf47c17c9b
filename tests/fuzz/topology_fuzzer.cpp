// Fuzzes the JSON and nvidia-smi topology readers. Each must either reject the input with a
// UsageError, or give a topology in which its first rank can reach its last.
#include <tutti/dsl/error.h>
#include <tutti/topologies/readers/readers.h>
#include <tutti/topologies/routes.h>

#include <cstdlib>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace tutti;
  for (const bool as_json : {true, false}) try {
      const Topology topology(as_json ? parse_topology_json({data, size}, "fuzz.json")
                                      : parse_nvidia_smi({data, size}, "fuzz.txt"));
      if (shortest_path(topology, 0, topology.ranks() - 1).empty()) std::abort();
    } catch (const UsageError&) {
      continue;
    }
  return 0;
}
