#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/partition.h>

#include <fmt/format.h>

#include <algorithm>

namespace tutti {
namespace {

using Row = std::vector<std::string>;

/// The first row is the heading.
std::string tabulate(std::vector<Row> rows) {
  Row rules(rows[0].size());
  for (const Row& row : rows)
    for (std::size_t column = 0; column < row.size(); ++column)
      rules[column].resize(std::max(rules[column].size(), row[column].size()), '-');
  rows.insert(rows.begin() + 1, rules);

  std::string text;
  for (const Row& row : rows) {
    for (std::size_t column = 0; column + 1 < row.size(); ++column)
      text += fmt::format("{:{}}  ", row[column], rules[column].size());
    text += row.back() + '\n';
  }
  return text;
}

std::string first_to_last(const Stretch& stretch) {
  return fmt::format("{}-{}", stretch.indices.start, stretch.indices.stop - 1);
}

class Drawing {
 public:
  Drawing(const Layout& layout, const DrawOptions& options)
      : layout_(layout),
        prefix_(options.prefix),
        copies_(mesh_offsets(layout.mesh(), [&](int along) {
          return !std::holds_alternative<Shard>(layout.placements()[along]);
        })) {
    for (int dim = 0; dim < length(layout.shape()); ++dim)
      stretches_.push_back(partition(layout, dim));
  }

  /// The last two dimensions make a table. There is one for each stretch of all the others.
  std::string tables() const {
    if (layout_.elements() == 0) return "";
    if (stretches_.empty()) return tabulate({{"", "Ranks"}, {"Scalar", holders(0)}});
    if (stretches_.size() <= 2) return table(0);

    std::vector<std::pair<std::string, int>> titles{{"", 0}};  // with their offsets
    for (const auto& stretches : std::span(stretches_).first(stretches_.size() - 2))
      for (const auto& [title, offset] : std::exchange(titles, {}))
        for (const Stretch& stretch : stretches)
          titles.emplace_back(title + first_to_last(stretch) + ", ", offset + stretch.offset);
    std::string text;
    for (const auto& [title, offset] : titles)
      text += fmt::format("{}[{}Row, Col]\n{}", text.empty() ? "" : "\n", title, table(offset));
    return text;
  }

  /// What the tables cannot show.
  std::string notes() const {
    std::string text;
    std::vector<int> empty;
    for (const int rank : layout_.mesh().ranks())
      if (layout_.local_elements(rank) == 0) empty.push_back(rank);
    if (!empty.empty()) text += fmt::format("Empty: {}\n", list(empty));

    std::vector<int> partial;
    for (int along = 0; along < length(layout_.placements()); ++along)
      if (std::holds_alternative<Partial>(layout_.placements()[along])) partial.push_back(along);
    if (const auto op = layout_.op())
      text += fmt::format("Partial: the value is the {} over mesh dimension{} {}\n", name(*op),
                          partial.size() > 1 ? "s" : "", fmt::join(partial, " and "));
    return text;
  }

 private:
  std::string table(int offset) const {
    const bool is_flat = stretches_.size() == 1;
    const std::vector<Stretch> columns = is_flat ? std::vector<Stretch>(1) : stretches_.back();
    std::vector<Row> rows{{""}};
    for (const Stretch& column : columns)
      rows[0].push_back(is_flat ? "Ranks" : "Col " + first_to_last(column));
    for (const Stretch& row : stretches_[is_flat ? 0 : stretches_.size() - 2]) {
      rows.push_back({"Row " + first_to_last(row)});
      for (const Stretch& column : columns)
        rows.back().push_back(holders(offset + row.offset + column.offset));
    }
    return tabulate(std::move(rows));
  }

  std::string holders(int offset) const {
    std::vector<int> ranks;
    for (const int copy : copies_) ranks.push_back(layout_.mesh().ranks()[offset + copy]);
    return list(std::move(ranks));
  }

  std::string list(std::vector<int> ranks) const {
    std::ranges::sort(ranks);
    return fmt::format("{}{}", prefix_, fmt::join(ranks, ", " + prefix_));
  }

  const Layout& layout_;
  std::string prefix_;
  std::vector<int> copies_;
  std::vector<std::vector<Stretch>> stretches_;  // by dimension
};

}  // namespace

std::string draw(const Layout& layout, const DrawOptions& options) {
  if (const double ranks = drawn_ranks(layout); ranks > limits::cells)
    throw UsageError(fmt::format("a drawing would name {:.0f} ranks, past the limit of {}", ranks,
                                 limits::cells),
                     "ask for each rank's ranges instead");
  const Drawing drawing(layout, options);
  return (options.header.empty() ? "" : options.header + '\n') + drawing.tables() + drawing.notes();
}

}  // namespace tutti
