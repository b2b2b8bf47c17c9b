// Matches the targets of a transfer with its sources by name, and checks their shapes and types.
#pragma once

#include <tutti/dsl/error.h>
#include <tutti/runtime/transfer/tables.h>
#include <tutti/runtime/transfer_schedule.h>

namespace tutti {

/// Returns one error with a note for each of the mismatches.
UsageError transfer_mismatch_error(const std::vector<std::string>& mismatches,
                                   std::string help = {});

/// Returns text such as "source 'embed.weight'", with control characters escaped.
std::string describe_tensor(std::string_view role, std::string_view name);

/// Returns the name of the tensor's element type.
std::string type_name(const TensorDesc& tensor);

/// Returns the node of each rank of the topology, or an empty list if there is none.
std::vector<int> nodes_of(const TransferOptions& options);

/// `nodes` has the node of each rank. If it is empty, there is one node with as many ranks as the
/// meshes need. If `mismatches` is not empty, or more are found, throws one error for all of them.
TransferSpec match_tensors(std::span<const TensorDesc> sources, std::span<const TensorDesc> targets,
                           std::vector<int> nodes, bool allow_unused_sources,
                           std::vector<std::string> mismatches = {});

}  // namespace tutti
