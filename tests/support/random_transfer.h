// Seeded random transfers, with an element-by-element reference for their expressions.
#pragma once

#include <tutti/runtime/transfer_schedule.h>
#include <tutti/tests/support/reference_tensor.h>

namespace tutti::test {

/// One element of a source, by its row-major index. Padding has the source -1.
struct SourceElement {
  int source = -1;
  std::int64_t index = 0;

  auto operator<=>(const SourceElement&) const = default;
};

struct RandomTransfer {
  std::vector<TensorDesc> sources{};
  std::vector<TensorDesc> targets{};
  /// For each target, what each of its elements is a copy of.
  std::vector<std::vector<SourceElement>> origins{};
  TransferOptions options{};  ///< It has a topology with random nodes.
};

struct RandomTransferOptions {
  int ranks = 4;
  int max_size = 7;       ///< Of a dimension of a source.
  bool has_steps = true;  ///< Whether a slice may have a step.
  bool has_casts = true;
};

RandomTransfer random_transfer(Random& random, const RandomTransferOptions& options);

/// Returns a topology of `ranks` ranks, in which rank r is on node `nodes[r]`.
Topology topology_with_nodes(const std::vector<int>& nodes);

}  // namespace tutti::test
