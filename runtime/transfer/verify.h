// The verifier of a transfer. It shares only the specification and `Layout` with the planner.
//
// It proves that every element of every target is written exactly once on each rank that has it,
// with the right element of the right source, and that a rank sends only what it holds or has
// received in the phase before. So no two copies race. executor.h says why a transfer cannot hang.
#pragma once

#include <tutti/runtime/transfer/tables.h>

namespace tutti {

/// Throws an InternalError unless the tables compute their specification.
void verify_transfer(const TransferTables& tables);

}  // namespace tutti
