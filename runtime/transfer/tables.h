// The schedule of a transfer, as plain data.
//
// A list of all messages would be too long: a large model on hundreds of ranks has billions. The
// tables avoid that list in two ways.
// - Tensors with the same layouts, types and use, such as one weight in each layer, share a
//   pattern. A pattern cuts the source into cells, each within one shard of every layout involved.
// - Cells that the same ranks hold, and that the same ranks need, share a route.
#pragma once

#include <tutti/dsl/tensor/layout.h>
#include <tutti/dsl/tensor/tensor_pieces.h>
#include <tutti/runtime/data_type.h>

#include <array>

namespace tutti {

struct TransferTensor {
  std::string name{};
  int layout = 0;  ///< Indexes TransferSpec::layouts.
  DataType type = DataType::f32;
  std::vector<TensorPiece> pieces{};  ///< Empty for a source.
};

/// What a transfer must compute. The tensors are in the order in which the caller has listed them.
struct TransferSpec {
  std::vector<int> nodes{};       ///< The node of each rank.
  std::vector<Layout> layouts{};  ///< No two are equal.
  /// The caller's sources, and from `first_padding` on, the tensors of zeros that padding is copied
  /// from. Every rank of a padded target holds those, without any memory.
  std::vector<TransferTensor> sources{};
  int first_padding = 0;
  std::vector<TransferTensor> targets{};
};

/// A fraction of a cell, in the row-major order of its elements: the parts from `first` up to
/// `end`, out of `parts` nearly equal ones.
struct CellShare {
  int first = 0;
  int end = 1;
  int parts = 1;

  /// Returns the numbers of the share's elements, in a cell that has `elements`.
  Interval of(std::int64_t elements) const {
    const auto boundary = [&](std::int64_t part) {
      return elements / parts * part + elements % parts * part / parts;
    };
    return {boundary(first), boundary(end)};
  }
};

/// Rank `from` sends a share of a cell to each other rank of the set `to`.
struct TransferHop {
  int from = 0;
  int to = 0;  ///< Like every set of ranks here, an index into TransferTables::rank_sets.
  CellShare share{};
};

/// How a cell gets from the ranks that hold it to the ranks that need it. A rank that is in both
/// sets copies the cell locally.
struct TransferRoute {
  int holders = 0;
  int receivers = 0;
  std::vector<TransferHop> sends{};  ///< These read the source.
  /// These run after all sends, and read what the sends have written to a target.
  std::vector<TransferHop> forwards{};
};

/// A place that a cell is written to.
struct CellTarget {
  int use = 0;    ///< Indexes PatternInstance::uses.
  int ranks = 0;  ///< The replicas of one shard of the target.
  Sizes start{};  ///< The cell's first element, in the local tensor of those ranks.
};

struct TransferCell {
  Sizes start{};  ///< The first element, in the local source tensor of the route's holders.
  /// The size along each source dimension. The steps between the indices, and the target dimension
  /// of each source dimension, are those of the piece that a CellTarget refers to.
  Sizes shape{};
  int route = 0;
  /// A rank receives the cell once, into the first of these that it has. After the forwards, it
  /// copies the cell from there to its other ones.
  std::vector<CellTarget> targets{};
};

/// One piece of one target.
struct SourceUse {
  int target = 0;
  int piece = 0;
};

/// A source, and pieces that are taken from it. The pieces have the same steps and target type.
struct PatternInstance {
  int source = 0;
  std::vector<SourceUse> uses{};
};

struct TransferPattern {
  DataType wire_type = DataType::f32;  ///< The type in which the elements travel.
  std::vector<TransferCell> cells{};
  std::vector<PatternInstance> instances{};
};

struct TransferTables {
  TransferSpec spec{};
  std::vector<std::vector<int>> rank_sets{};  ///< Each is in ascending order.
  std::vector<TransferRoute> routes{};
  /// In descending order of the size of `wire_type`, so that a message needs no padding to align
  /// its elements.
  std::vector<TransferPattern> patterns{};

  const TensorPiece& piece(const SourceUse& use) const {
    return spec.targets[use.target].pieces[use.piece];
  }
};

}  // namespace tutti
