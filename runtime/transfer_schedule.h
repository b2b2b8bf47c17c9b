// A transfer copies many distributed tensors from one set of layouts to another, as when a trainer
// updates the weights of an inference engine. This header describes the tensors, and plans a
// transfer with no communicator and no data. Communicator::plan_transfer makes one that can run.
// docs/transfer.md is the user's guide.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/tensor/layout.h>
#include <tutti/dsl/tensor/tensor_expr.h>
#include <tutti/runtime/data_type.h>
#include <tutti/topologies/topology.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tutti {

/// Describes a source or a target of a transfer.
struct TensorDesc {
  std::string name;
  Layout layout;  ///< It must have no Partial placement.
  DataType type = DataType::f32;
  /// What a target is made of. The default is the source with the same name.
  std::optional<TensorExpr> value{};
  /// The name of an element type that tutti does not know. `type` then gives only its size, and
  /// elements are copied only between tensors with the same `opaque_type`.
  std::string opaque_type{};
  /// For Communicator::plan_transfer. If set, the tensor is replicated on all ranks that list it,
  /// and only the shape of `layout` is used.
  bool infers_mesh = false;

  bool operator==(const TensorDesc&) const = default;
};

/// One rank's shard of a source or a target, in host or GPU memory according to the backend.
struct LocalTensor {
  void* data = nullptr;  ///< The memory of a source is only read.
  DataType type = DataType::f32;
  Sizes shape{};
  Sizes strides{};  ///< In elements, and not negative. An empty list means row-major order.
};

/// All ranks must pass the same options.
struct TransferOptions {
  /// Only its nodes matter: an element enters each node once, and is forwarded inside it. By
  /// default a communicator's hosts are the nodes, and a TransferSchedule has a single node.
  std::optional<Topology> topology{};
  /// Whether a source may be left out of every target. By default that is an error.
  bool allow_unused_sources = false;
  /// The most memory that a rank allocates for data in transit, from 64 KiB to 4 GiB. By default
  /// the backend chooses.
  std::optional<std::int64_t> staging_bytes{};
};

/// The bytes that one rank moves in one run of a transfer, in the types in which they travel.
struct TransferTraffic {
  std::int64_t sent_bytes = 0;
  std::int64_t received_bytes = 0;
  std::int64_t received_inter_node_bytes = 0;  ///< The part of `received_bytes` from other nodes.
  std::int64_t local_bytes = 0;                ///< Copied within the rank. Includes padding.

  bool operator==(const TransferTraffic&) const = default;
};

struct TransferTables;

/// The verified schedule of a transfer, for all ranks. It is immutable and cheap to copy.
class TUTTI_API TransferSchedule {
 public:
  /// Plans and verifies a transfer. If names, shapes or types do not match, throws one UsageError
  /// that lists them all.
  TransferSchedule(std::span<const TensorDesc> sources, std::span<const TensorDesc> targets,
                   const TransferOptions& options = {});

  /// Indexed by rank, up to the highest rank of any mesh or of the topology.
  const std::vector<TransferTraffic>& traffic() const { return traffic_; }

  /// Internal, as is the constructor that verifies such tables.
  const TransferTables& tables() const { return *tables_; }
  explicit TransferSchedule(TransferTables tables);

 private:
  std::shared_ptr<const TransferTables> tables_;
  std::vector<TransferTraffic> traffic_;
};

}  // namespace tutti
