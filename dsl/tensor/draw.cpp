// Implements draw.h, and `draw` from layout.h, which formats the tables as text.
#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/draw.h>
#include <tutti/dsl/tensor/partition.h>

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace tutti {
namespace {

using TableRow = std::vector<std::string>;

/// Formats rows as aligned columns. The first row is the heading, and gets a rule below it.
std::string format_table(std::vector<TableRow> rows) {
  TableRow rules(rows[0].size());
  for (const TableRow& row : rows)
    for (std::size_t column = 0; column < row.size(); ++column)
      rules[column].resize(std::max(rules[column].size(), row[column].size()), '-');
  rows.insert(rows.begin() + 1, rules);

  std::string text;
  for (const TableRow& row : rows) {
    for (std::size_t column = 0; column + 1 < row.size(); ++column)
      text += fmt::format("{:{}}  ", row[column], rules[column].size());
    text += row.back() + '\n';
  }
  return text;
}

std::string format_inclusive_range(const ShardRange& range) {
  return fmt::format("{}-{}", range.indices.start, range.indices.stop - 1);
}

class LayoutDrawing {
 public:
  LayoutDrawing(const Layout& layout, std::string prefix)
      : layout_(layout),
        prefix_(std::move(prefix)),
        replica_offsets_(mesh_offsets(layout.mesh(), [&](int mesh_dim) {
          return !std::holds_alternative<Shard>(layout.placements()[mesh_dim]);
        })) {
    for (int dim = 0; dim < length(layout.shape()); ++dim)
      ranges_.push_back(partition(layout, dim));
  }

  /// Returns the tables, whose rows and columns are the tensor's last two dimensions. If there are
  /// more dimensions, each combination of their index ranges gets its own table.
  std::vector<LayoutTable> tables() const {
    if (layout_.elements() == 0) return {};
    if (ranges_.empty())
      return {LayoutTable{.rows = {TableRow{"", "Ranks"}, TableRow{"Scalar", holders(0)}}}};
    if (ranges_.size() <= 2) return {LayoutTable{.rows = rows_at(0)}};

    std::vector<std::pair<std::string, int>> titles{{"", 0}};  // each with its mesh offset
    for (const auto& ranges : std::span(ranges_).first(ranges_.size() - 2))
      for (const auto& [title, offset] : std::exchange(titles, {}))
        for (const ShardRange& range : ranges)
          titles.emplace_back(title + format_inclusive_range(range) + ", ", offset + range.offset);
    std::vector<LayoutTable> result;
    for (const auto& [title, offset] : titles)
      result.push_back({fmt::format("[{}Row, Col]", title), rows_at(offset)});
    return result;
  }

  /// Returns the lines that follow the tables: the ranks with no elements, and the Partial
  /// placements.
  std::vector<std::string> notes() const {
    std::vector<std::string> lines;
    std::vector<int> empty;
    for (const int rank : layout_.mesh().ranks())
      if (layout_.local_elements(rank) == 0) empty.push_back(rank);
    if (!empty.empty()) lines.push_back("Empty: " + format_rank_list(empty));

    std::map<Op, std::vector<int>> partial_dims;
    for (int mesh_dim = 0; mesh_dim < length(layout_.placements()); ++mesh_dim)
      if (const auto* partial = std::get_if<Partial>(&layout_.placements()[mesh_dim]))
        partial_dims[partial->op].push_back(mesh_dim);
    std::vector<std::string> reductions;
    for (const auto& [op, dims] : partial_dims)
      reductions.push_back(fmt::format("the {} over mesh dimension{} {}", name(op),
                                       dims.size() > 1 ? "s" : "", fmt::join(dims, " and ")));
    if (!reductions.empty())
      lines.push_back(fmt::format("Partial: the value is {}", fmt::join(reductions, " of ")));
    return lines;
  }

 private:
  std::vector<TableRow> rows_at(int offset) const {
    const bool is_1d = ranges_.size() == 1;
    const std::vector<ShardRange> columns = is_1d ? std::vector<ShardRange>(1) : ranges_.back();
    std::vector<TableRow> rows{{""}};
    for (const ShardRange& column : columns)
      rows[0].push_back(is_1d ? "Ranks" : "Col " + format_inclusive_range(column));
    for (const ShardRange& row : ranges_[is_1d ? 0 : ranges_.size() - 2]) {
      rows.push_back({"Row " + format_inclusive_range(row)});
      for (const ShardRange& column : columns)
        rows.back().push_back(holders(offset + row.offset + column.offset));
    }
    return rows;
  }

  std::string holders(int offset) const {
    std::vector<int> ranks;
    for (const int replica : replica_offsets_)
      ranks.push_back(layout_.mesh().ranks()[offset + replica]);
    return format_rank_list(std::move(ranks));
  }

  std::string format_rank_list(std::vector<int> ranks) const {
    std::ranges::sort(ranks);
    return fmt::format("{}{}", prefix_, fmt::join(ranks, ", " + prefix_));
  }

  const Layout& layout_;
  std::string prefix_;
  /// The mesh offsets (see partition.h) of the mesh dimensions that are Replicate or Partial.
  std::vector<int> replica_offsets_;
  std::vector<std::vector<ShardRange>> ranges_;  // indexed by tensor dimension
};

}  // namespace

LayoutTables tabulate(const Layout& layout, const std::string& prefix) {
  if (const double ranks = drawn_ranks(layout); ranks > limits::overlaps)
    throw UsageError(fmt::format("a drawing would name {:.0f} ranks, past the limit of {}", ranks,
                                 limits::overlaps),
                     "ask for each rank's ranges instead");
  const LayoutDrawing drawing(layout, prefix);
  return {drawing.tables(), drawing.notes()};
}

std::string draw(const Layout& layout, const DrawOptions& options) {
  auto [tables, notes] = tabulate(layout, options.prefix);
  std::string text;
  for (auto& [title, rows] : tables) {
    if (!title.empty()) text += fmt::format("{}{}\n", text.empty() ? "" : "\n", title);
    text += format_table(std::move(rows));
  }
  for (const std::string& note : notes) text += note + '\n';
  return (options.header.empty() ? "" : options.header + '\n') + text;
}

}  // namespace tutti
