// Counts the bytes that each rank of a transfer moves.
#pragma once

#include <tutti/runtime/transfer/tables.h>
#include <tutti/runtime/transfer_schedule.h>

namespace tutti {

/// Selects the sends or the forwards of every route.
using HopList = std::vector<TransferHop> TransferRoute::*;

/// Returns each rank's traffic over the hops in `lists`. The `local_bytes` are 0.
std::vector<TransferTraffic> count_hop_traffic(const TransferTables& tables,
                                               std::initializer_list<HopList> lists);

/// Returns each rank's traffic in the whole transfer.
std::vector<TransferTraffic> count_transfer_traffic(const TransferTables& tables);

}  // namespace tutti
