// Plans a transfer: groups its sources into patterns, and cuts each pattern into cells. The time
// and the memory depend on the number of distinct cells, and not on the number of elements.
#pragma once

#include <tutti/runtime/transfer/tables.h>

namespace tutti {

/// Throws a UsageError if the transfer is past a limit in dsl/limits.h.
TransferTables plan_tables(TransferSpec spec);

}  // namespace tutti
