#include <tutti/dsl/error.h>
#include <tutti/runtime/transfer/verify.h>

#include <algorithm>
#include <map>
#include <set>

namespace tutti {
namespace {

void require_rule(bool holds, const char* violation) {
  if (!holds) throw InternalError(std::string("the transfer's schedule is wrong: ") + violation);
}

/// Returns whether the intervals, in the given order, are the consecutive parts of [0, size).
bool are_consecutive_parts(std::span<const Interval> intervals, std::int64_t size) {
  std::int64_t next = 0;
  for (const Interval interval : intervals) {
    if (interval.start != next || interval.size() < 1) return false;
    next = interval.stop;
  }
  return next == size;
}

/// The regions of one piece that cells write, in indices that count from the piece's start.
class PieceCoverage {
 public:
  explicit PieceCoverage(const TensorPiece& piece) : piece_(piece), dims_(piece.axes.size()) {}

  void add(std::span<const Interval> region) {
    std::int64_t corner = 0;
    for (int dim = 0; dim < length(region); ++dim) {
      dims_[dim].push_back(region[dim]);
      corner = corner * piece_.axes[dim].count + region[dim].start;
    }
    corners_.push_back(corner);
  }

  /// The regions must be the squares of a grid over the piece, each exactly once.
  void require_exact() {
    double squares = 1;
    for (int dim = 0; dim < length(dims_); ++dim) {
      std::vector<Interval>& intervals = dims_[dim];
      std::ranges::sort(intervals, {}, &Interval::start);
      intervals.erase(std::ranges::unique(intervals).begin(), intervals.end());
      require_rule(are_consecutive_parts(intervals, piece_.axes[dim].count),
                   "the cells of a piece overlap, or leave a gap");
      squares *= length(intervals);
    }
    std::ranges::sort(corners_);
    require_rule(
        std::ranges::adjacent_find(corners_) == corners_.end() && length(corners_) == squares,
        "a cell of a piece is missing or repeated");
  }

 private:
  const TensorPiece& piece_;
  std::vector<std::vector<Interval>> dims_;
  Sizes corners_;
};

class TransferVerifier {
 public:
  explicit TransferVerifier(const TransferTables& tables) : tables_(tables), spec_(tables.spec) {}

  void run() {
    for (const std::vector<int>& ranks : tables_.rank_sets)
      require_rule(!ranks.empty() && ranks.front() >= 0 && ranks.back() < length(spec_.nodes) &&
                       std::ranges::adjacent_find(ranks, std::greater_equal()) == ranks.end(),
                   "a set of ranks is empty, out of range or out of order");
    for (const TransferRoute& route : tables_.routes) check_route(route);
    check_uses();
    for (int previous_size = INT32_MAX; const TransferPattern& pattern : tables_.patterns) {
      require_rule(size_of(pattern.wire_type) <= previous_size, "a message is not aligned");
      previous_size = size_of(pattern.wire_type);
      for (const PatternInstance& instance : pattern.instances) check_instance(pattern, instance);
      check_cells(pattern);
    }
  }

 private:
  using SharesByRank = std::map<int, std::vector<CellShare>>;

  const std::vector<int>& ranks(int set) const { return tables_.rank_sets.at(set); }

  void add_shares(SharesByRank& shares, const TransferHop& hop) const {
    for (const int rank : ranks(hop.to))
      if (rank != hop.from) shares[rank].push_back(hop.share);
  }

  /// Returns whether `shares` are the parts of `whole`, each exactly once.
  static bool make_up(std::vector<CellShare> shares, const CellShare& whole) {
    std::ranges::sort(shares, {}, &CellShare::first);
    std::vector<Interval> intervals;
    for (const CellShare& share : shares) {
      if (share.parts != whole.parts) return false;
      intervals.push_back({share.first - whole.first, share.end - whole.first});
    }
    return !shares.empty() && are_consecutive_parts(intervals, whole.end - whole.first);
  }

  void check_route(const TransferRoute& route) const {
    SharesByRank shares;
    for (const TransferHop& hop : route.sends) {
      require_rule(std::ranges::binary_search(ranks(route.holders), hop.from),
                   "a rank sends a cell that it does not hold");
      add_shares(shares, hop);
    }
    for (const TransferHop& hop : route.forwards)
      require_rule(make_up(shares[hop.from], hop.share),
                   "a rank forwards something else than it has received");
    for (const TransferHop& hop : route.forwards) add_shares(shares, hop);

    std::vector<int> needing;
    std::ranges::set_difference(ranks(route.receivers), ranks(route.holders),
                                std::back_inserter(needing));
    require_rule(std::ranges::equal(needing, shares, {}, {}, &SharesByRank::value_type::first),
                 "a cell does not go to exactly the ranks that lack it");
    for (const auto& [rank, received] : shares)
      require_rule(make_up(received, {0, received[0].parts, received[0].parts}),
                   "a rank does not get each element of a cell once");
  }

  void check_uses() const {
    std::vector<std::vector<int>> counts;
    for (const TransferTensor& target : spec_.targets) counts.emplace_back(target.pieces.size());
    for (const TransferPattern& pattern : tables_.patterns)
      for (const PatternInstance& instance : pattern.instances)
        for (const SourceUse& use : instance.uses) ++counts.at(use.target).at(use.piece);
    for (const std::vector<int>& pieces : counts)
      require_rule(std::ranges::count(pieces, 1) == length(pieces),
                   "a piece of a target is not written exactly once");
  }

  /// Checks the types, and that the proof for the pattern's first instance holds for this one.
  void check_instance(const TransferPattern& pattern, const PatternInstance& instance) const {
    const PatternInstance& first = pattern.instances[0];
    const TransferTensor& source = spec_.sources.at(instance.source);
    require_rule(source.layout == spec_.sources[first.source].layout &&
                     instance.uses.size() == first.uses.size(),
                 "the sources of a pattern differ");
    for (int index = 0; index < length(instance.uses); ++index) {
      const TransferTensor& target = spec_.targets[instance.uses[index].target];
      const TensorPiece& piece = tables_.piece(instance.uses[index]);
      const TensorPiece& model = tables_.piece(first.uses[index]);
      require_rule(piece.source == instance.source, "a piece is taken from the wrong source");
      require_rule(target.layout == spec_.targets[first.uses[index].target].layout &&
                       piece.axes == model.axes && piece.target_start == model.target_start,
                   "the targets of a pattern differ");
      require_rule(std::ranges::equal(piece.axes, tables_.piece(instance.uses[0]).axes, {},
                                      &PieceAxis::step, &PieceAxis::step),
                   "the pieces of a pattern have different steps");
      // With this wire type an element is rounded at most once, even if it is forwarded.
      require_rule(
          target.type == spec_.targets[instance.uses[0].target].type &&
              pattern.wire_type ==
                  (size_of(target.type) <= size_of(source.type) ? target.type : source.type),
          "elements travel in the wrong type");
    }
  }

  /// Checks that `set` is all the replicas of one shard of the layout, and returns one of them.
  int shard_rank(int layout_index, int set) {
    const int first = ranks(set)[0];
    if (!checked_shards_.emplace(layout_index, set).second) return first;
    const Layout& layout = spec_.layouts[layout_index];
    const Mesh& mesh = layout.mesh();
    int replicas = 1;
    for (int dim = 0; dim < length(mesh.shape()); ++dim) {
      const bool is_sharded = std::holds_alternative<Shard>(layout.placements()[dim]);
      if (!is_sharded) replicas *= mesh.shape()[dim];
      for (const int rank : ranks(set))
        require_rule(mesh.contains(rank) &&
                         (!is_sharded || mesh.coordinate(rank, dim) == mesh.coordinate(first, dim)),
                     "the ranks of a cell have different shards");
    }
    require_rule(replicas == length(ranks(set)), "a replica is left out");
    return first;
  }

  /// Returns the global index of `local`. The `extent` indices from there must be consecutive.
  std::int64_t to_global(int layout_index, int rank, int dim, std::int64_t local,
                         std::int64_t extent) const {
    const Layout& layout = spec_.layouts[layout_index];
    const std::int64_t first = layout.global_index(rank, dim, local);
    require_rule(layout.global_index(rank, dim, local + extent - 1) == first + extent - 1,
                 "a cell crosses a gap of a shard");
    return first;
  }

  void check_cells(const TransferPattern& pattern) {
    const PatternInstance& instance = pattern.instances.at(0);
    std::vector<PieceCoverage> coverage;
    for (const SourceUse& use : instance.uses) coverage.emplace_back(tables_.piece(use));
    for (const TransferCell& cell : pattern.cells) {
      check_receivers(cell);
      for (const CellTarget& target : cell.targets) {
        const SourceUse& use = instance.uses.at(target.use);
        const std::vector<Interval> region = source_region(cell, tables_.piece(use));
        check_target_region(target, use, region);
        coverage[target.use].add(region);
      }
    }
    for (PieceCoverage& piece : coverage) piece.require_exact();
  }

  void check_receivers(const TransferCell& cell) const {
    const int receivers = tables_.routes.at(cell.route).receivers;
    if (cell.targets.size() == 1 && cell.targets[0].ranks == receivers) return;
    std::set<int> all;
    for (const CellTarget& target : cell.targets)
      all.insert(ranks(target.ranks).begin(), ranks(target.ranks).end());
    require_rule(std::ranges::equal(all, ranks(receivers)), "a cell has the route of other ranks");
  }

  /// Returns the part of the piece that the cell reads, in indices that count from its start.
  std::vector<Interval> source_region(const TransferCell& cell, const TensorPiece& piece) {
    const int layout = spec_.sources[piece.source].layout;
    const int rank = shard_rank(layout, tables_.routes[cell.route].holders);
    std::vector<Interval> region(piece.axes.size());
    for (int dim = 0; dim < length(region); ++dim) {
      const PieceAxis& axis = piece.axes[dim];
      const std::int64_t extent = (cell.shape.at(dim) - 1) * axis.step + 1;
      const std::int64_t distance =
          to_global(layout, rank, dim, cell.start.at(dim), extent) - axis.start;
      require_rule(distance % axis.step == 0, "a cell reads between the steps of a slice");
      region[dim] = {distance / axis.step, distance / axis.step + cell.shape[dim]};
    }
    return region;
  }

  void check_target_region(const CellTarget& target, const SourceUse& use,
                           std::span<const Interval> region) {
    const TensorPiece& piece = tables_.piece(use);
    const int layout = spec_.targets[use.target].layout;
    const int rank = shard_rank(layout, target.ranks);
    for (int dim = 0; dim < length(piece.target_start); ++dim) {
      const auto axis = std::ranges::find(piece.axes, dim, &PieceAxis::target_dim);
      const Interval indices =
          axis != piece.axes.end() ? region[axis - piece.axes.begin()] : Interval{0, 1};
      require_rule(to_global(layout, rank, dim, target.start.at(dim), indices.size()) ==
                       piece.target_start[dim] + indices.start,
                   "a cell is written to the wrong place");
    }
  }

  const TransferTables& tables_;
  const TransferSpec& spec_;
  std::set<std::pair<int, int>> checked_shards_;  // A layout, and a set of ranks.
};

}  // namespace

void verify_transfer(const TransferTables& tables) {
  try {
    TransferVerifier(tables).run();
  } catch (const UsageError&) {  // From Layout::global_index.
    require_rule(false, "a cell is outside a local tensor");
  } catch (const std::out_of_range&) {
    require_rule(false, "an index is outside its table");
  }
}

}  // namespace tutti
