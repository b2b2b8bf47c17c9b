#include <tutti/runtime/transfer/match.h>
#include <tutti/runtime/transfer/planner.h>
#include <tutti/runtime/transfer/traffic.h>
#include <tutti/runtime/transfer/verify.h>

namespace tutti {

TransferSchedule::TransferSchedule(std::span<const TensorDesc> sources,
                                   std::span<const TensorDesc> targets,
                                   const TransferOptions& options)
    : TransferSchedule(plan_tables(
          match_tensors(sources, targets, nodes_of(options), options.allow_unused_sources))) {}

TransferSchedule::TransferSchedule(TransferTables tables)
    : tables_(std::make_shared<const TransferTables>(std::move(tables))) {
  verify_transfer(*tables_);
  traffic_ = count_transfer_traffic(*tables_);
}

}  // namespace tutti
