#include <tutti/runtime/transfer/traffic.h>

#include <map>

namespace tutti {
namespace {

/// Returns the bytes that one element of the pattern stands for, over all its instances.
std::int64_t bytes_per_element(const TransferPattern& pattern) {
  return size_of(pattern.wire_type) * std::ssize(pattern.instances);
}

void add_hop_traffic(std::vector<TransferTraffic>& traffic, const TransferTables& tables,
                     const TransferHop& hop, std::int64_t bytes) {
  for (const int rank : tables.rank_sets[hop.to]) {
    if (rank == hop.from) continue;
    traffic[hop.from].sent_bytes += bytes;
    traffic[rank].received_bytes += bytes;
    if (tables.spec.nodes[rank] != tables.spec.nodes[hop.from])
      traffic[rank].received_inter_node_bytes += bytes;
  }
}

}  // namespace

std::vector<TransferTraffic> count_hop_traffic(const TransferTables& tables,
                                               std::initializer_list<HopList> lists) {
  // For each route, the `bytes_per_element` of its cells, summed by their number of elements.
  std::vector<std::map<std::int64_t, std::int64_t>> cells(tables.routes.size());
  for (const TransferPattern& pattern : tables.patterns)
    for (const TransferCell& cell : pattern.cells)
      cells[cell.route][count_elements(cell.shape)] += bytes_per_element(pattern);

  std::vector<TransferTraffic> traffic(tables.spec.nodes.size());
  for (int route = 0; route < length(cells); ++route)
    for (const HopList list : lists)
      for (const TransferHop& hop : tables.routes[route].*list) {
        std::int64_t bytes = 0;
        for (const auto& [elements, factor] : cells[route])
          bytes += hop.share.of(elements).size() * factor;
        add_hop_traffic(traffic, tables, hop, bytes);
      }
  return traffic;
}

std::vector<TransferTraffic> count_transfer_traffic(const TransferTables& tables) {
  Sizes written(tables.rank_sets.size());
  for (const TransferPattern& pattern : tables.patterns)
    for (const TransferCell& cell : pattern.cells)
      for (const CellTarget& target : cell.targets)
        written[target.ranks] += count_elements(cell.shape) * bytes_per_element(pattern);

  std::vector<TransferTraffic> traffic =
      count_hop_traffic(tables, {&TransferRoute::sends, &TransferRoute::forwards});
  for (int set = 0; set < length(written); ++set)
    for (const int rank : tables.rank_sets[set]) traffic[rank].local_bytes += written[set];
  for (TransferTraffic& rank : traffic) rank.local_bytes -= rank.received_bytes;
  return traffic;
}

}  // namespace tutti
