#pragma once

#include <tutti/runtime/communicator.h>
#include <tutti/runtime/script.h>

namespace tutti {

/// Throws a UsageError unless the buffers have the sizes and the placement that the script needs.
Call check_arguments(const Script& script, int rank, const Input& input, const Output& output,
                     const RunOptions& options);

}  // namespace tutti
