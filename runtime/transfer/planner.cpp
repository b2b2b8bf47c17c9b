#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/key_numbering.h>
#include <tutti/dsl/tensor/partition.h>
#include <tutti/runtime/transfer/planner.h>
#include <tutti/runtime/transfer/router.h>

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

namespace tutti {
namespace {

/// Finds the shard of a layout that holds an element.
class ShardLocator {
 public:
  explicit ShardLocator(const Layout& layout)
      : mesh_(layout.mesh()), replica_offsets_(mesh_offsets(layout.mesh(), [&](int mesh_dim) {
          return !std::holds_alternative<Shard>(layout.placements()[mesh_dim]);
        })) {
    for (int dim = 0; dim < length(layout.shape()); ++dim) dims_.push_back(partition(layout, dim));
  }

  /// Returns the ranges of dimension `dim` that overlap `indices`.
  std::span<const ShardRange> ranges(int dim, Interval indices) const {
    return {find(dim, indices.start), find(dim, indices.stop - 1) + 1};
  }

  /// Converts global coordinates to local ones, and returns the set of the ranks that hold them.
  int localize(Sizes& coordinates, TransferRouter& router) {
    int offset = 0;
    for (int dim = 0; dim < length(coordinates); ++dim) {
      const ShardRange& range = *find(dim, coordinates[dim]);
      coordinates[dim] += range.local - range.indices.start;
      offset += range.offset;
    }
    const auto [entry, is_new] = rank_sets_.try_emplace(offset);
    if (!is_new) return entry->second;
    std::vector<int> ranks;
    for (const int replica : replica_offsets_) ranks.push_back(mesh_.ranks()[offset + replica]);
    return entry->second = router.rank_set(std::move(ranks));
  }

 private:
  std::vector<ShardRange>::const_iterator find(int dim, std::int64_t index) const {
    return std::ranges::upper_bound(dims_[dim], index, {},
                                    [](const ShardRange& range) { return range.indices.stop; });
  }

  const Mesh& mesh_;
  std::vector<int> replica_offsets_;
  std::vector<std::vector<ShardRange>> dims_;
  std::unordered_map<int, int> rank_sets_;  // By the mesh offset of the shard.
};

/// Advances `position` through the half-open `ranges` in row-major order. Returns false at the end.
bool next_position(Sizes& position, std::span<const Interval> ranges) {
  for (int dim = length(position) - 1; dim >= 0; --dim) {
    if (++position[dim] < ranges[dim].stop) return true;
    position[dim] = ranges[dim].start;
  }
  return false;
}

class TransferPlanner {
 public:
  explicit TransferPlanner(TransferTables& tables)
      : tables_(tables), spec_(tables.spec), router_(tables) {
    for (const Layout& layout : spec_.layouts) locators_.emplace_back(layout);
  }

  void run() {
    for (auto& [key, uses] : group_uses())
      add_instance({static_cast<int>(key[0]), std::move(uses)});
    std::ranges::stable_sort(tables_.patterns, std::greater(), [](const TransferPattern& pattern) {
      return size_of(pattern.wire_type);
    });
    // Count first, so that a transfer past the limit is refused before its cells take any memory.
    double places = 0;
    for (const TransferPattern& pattern : tables_.patterns) places += count_places(pattern);
    if (places > limits::transfer_entries)
      throw UsageError(fmt::format(
          "the layouts cut the distinct tensors into {:.0f} cells, which is past the limit of {}",
          places, limits::transfer_entries));
    for (TransferPattern& pattern : tables_.patterns) add_cells(pattern);
  }

 private:
  /// For each source dimension, the indices at which cells start, and then the end of the last.
  using Cuts = std::vector<Sizes>;

  /// Groups the pieces that can share cells: those with the same source and target type, whose
  /// indices have the same steps and remainders. A key starts with the source.
  std::map<Sizes, std::vector<SourceUse>> group_uses() const {
    std::map<Sizes, std::vector<SourceUse>> groups;
    for (int target = 0; target < length(spec_.targets); ++target)
      for (int index = 0; const TensorPiece& piece : spec_.targets[target].pieces) {
        Sizes key{piece.source, static_cast<std::int64_t>(spec_.targets[target].type)};
        for (const PieceAxis& axis : piece.axes)
          key.insert(key.end(), {axis.step, axis.start % axis.step});
        groups[key].push_back({target, index++});
      }
    return groups;
  }

  void add_instance(PatternInstance instance) {
    const DataType from = spec_.sources[instance.source].type;
    const DataType to = spec_.targets[instance.uses[0].target].type;
    Sizes key{spec_.sources[instance.source].layout, static_cast<std::int64_t>(from),
              static_cast<std::int64_t>(to)};
    for (const SourceUse& use : instance.uses) {
      const TensorPiece& piece = tables_.piece(use);
      key.push_back(spec_.targets[use.target].layout);
      key.insert(key.end(), piece.target_start.begin(), piece.target_start.end());
      for (const PieceAxis& axis : piece.axes)
        key.insert(key.end(), {axis.start, axis.count, axis.step, axis.target_dim});
    }
    const auto [entry, is_new] = pattern_indices_.try_emplace(key, length(tables_.patterns));
    if (is_new) tables_.patterns.push_back({size_of(from) < size_of(to) ? from : to});
    tables_.patterns[entry->second].instances.push_back(std::move(instance));
  }

  /// Cuts the source wherever a shard of the source or of a target starts, or a piece ends.
  Cuts find_cuts(const PatternInstance& instance) const {
    const ShardLocator& source = locators_[spec_.sources[instance.source].layout];
    Cuts cuts(tables_.piece(instance.uses[0]).axes.size());
    for (int dim = 0; dim < length(cuts); ++dim) {
      Sizes& indices = cuts[dim];
      for (const SourceUse& use : instance.uses) {
        const TensorPiece& piece = tables_.piece(use);
        const auto [start, count, step, target_dim] = piece.axes[dim];
        indices.insert(indices.end(), {start, start + count * step});
        if (count == 1) continue;
        for (const ShardRange& range :
             source.ranges(dim, {start, start + (count - 1) * step + 1}).subspan(1))
          indices.push_back(start + (range.indices.start - start + step - 1) / step * step);
        const std::int64_t first = piece.target_start[target_dim];
        const ShardLocator& target = locators_[spec_.targets[use.target].layout];
        for (const ShardRange& range : target.ranges(target_dim, {first, first + count}).subspan(1))
          indices.push_back(start + (range.indices.start - first) * step);
      }
      std::ranges::sort(indices);
      indices.erase(std::ranges::unique(indices).begin(), indices.end());
    }
    return cuts;
  }

  /// Returns, for each source dimension, the numbers of the cuts at which the piece's cells start.
  static std::vector<Interval> cells_of(const TensorPiece& piece, const Cuts& cuts) {
    std::vector<Interval> ranges;
    for (int dim = 0; const PieceAxis& axis : piece.axes) {
      const auto number_of = [&indices = cuts[dim++]](std::int64_t index) {
        return std::ranges::lower_bound(indices, index) - indices.begin();
      };
      ranges.push_back({number_of(axis.start), number_of(axis.start + axis.count * axis.step)});
    }
    return ranges;
  }

  double count_places(const TransferPattern& pattern) const {
    const Cuts cuts = find_cuts(pattern.instances[0]);
    double places = 0;
    for (const SourceUse& use : pattern.instances[0].uses) {
      double cells = 1;
      for (const Interval range : cells_of(tables_.piece(use), cuts))
        cells *= static_cast<double>(range.size());
      places += cells;
    }
    return places;
  }

  void add_cells(TransferPattern& pattern) {
    const PatternInstance& instance = pattern.instances[0];
    const Cuts cuts = find_cuts(instance);
    KeyNumbering numbering;
    for (int use = 0; use < length(instance.uses); ++use) {
      const TensorPiece& piece = tables_.piece(instance.uses[use]);
      ShardLocator& locator = locators_[spec_.targets[instance.uses[use].target].layout];
      const std::vector<Interval> ranges = cells_of(piece, cuts);
      Sizes position;
      for (const Interval range : ranges) position.push_back(range.start);
      do {
        std::uint64_t key = 0;
        for (int dim = 0; dim < length(cuts); ++dim)
          key = key * (cuts[dim].size() - 1) + position[dim];
        const int number = numbering.add(key);
        if (number == length(pattern.cells))
          pattern.cells.push_back(cell_at(position, cuts, piece));
        TransferCell& cell = pattern.cells[number];
        Sizes start = target_coordinates(cell.start, piece);
        const int ranks = locator.localize(start, router_);
        cell.targets.push_back({use, ranks, std::move(start)});
      } while (next_position(position, ranges));
    }
    ShardLocator& source = locators_[spec_.sources[instance.source].layout];
    for (TransferCell& cell : pattern.cells)
      cell.route = router_.route(source.localize(cell.start, router_), cell.targets);
  }

  /// Returns a cell whose `start` is still in global coordinates.
  static TransferCell cell_at(const Sizes& position, const Cuts& cuts, const TensorPiece& piece) {
    TransferCell cell{Sizes(cuts.size()), Sizes(cuts.size())};
    for (int dim = 0; dim < length(cuts); ++dim) {
      cell.start[dim] = cuts[dim][position[dim]];
      cell.shape[dim] = (cuts[dim][position[dim] + 1] - cell.start[dim]) / piece.axes[dim].step;
    }
    return cell;
  }

  static Sizes target_coordinates(const Sizes& source_coordinates, const TensorPiece& piece) {
    Sizes coordinates = piece.target_start;
    for (int dim = 0; dim < length(piece.axes); ++dim)
      if (const PieceAxis& axis = piece.axes[dim]; axis.target_dim != none)
        coordinates[axis.target_dim] += (source_coordinates[dim] - axis.start) / axis.step;
    return coordinates;
  }

  TransferTables& tables_;
  const TransferSpec& spec_;
  TransferRouter router_;
  std::vector<ShardLocator> locators_;  // One for each layout.
  std::map<Sizes, int> pattern_indices_;
};

}  // namespace

TransferTables plan_tables(TransferSpec spec) {
  TransferTables tables{std::move(spec)};
  TransferPlanner(tables).run();
  return tables;
}

}  // namespace tutti
