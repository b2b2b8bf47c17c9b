#include <tutti/compiler/verify/reshard/boxes.h>
#include <tutti/compiler/verify/reshard/coverage.h>
#include <tutti/compiler/verify/reshard/subtensor_view.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

namespace tutti {
namespace {

/// Returns true if the box lies within a buffer of `elements` elements, and is no larger than the
/// buffer. The tests are ordered so that no product can overflow.
bool box_lies_within(const Box& box, std::int64_t elements) {
  if (box.offset < 0 || box.offset >= elements) return false;
  std::int64_t lowest = box.offset;
  std::int64_t highest = box.offset;
  std::int64_t size = 1;
  for (const auto [count, stride] : box.axes) {
    if (count < 1 || count > elements / size) return false;
    if (count > 1 && std::abs(stride) > elements / (count - 1)) return false;
    size *= count;
    (stride < 0 ? lowest : highest) += stride * (count - 1);
    if (lowest < 0 || highest >= elements) return false;
  }
  return true;
}

class BoxTableChecker {
 public:
  BoxTableChecker(const Collective& collective, const BoxTable& table, int line, Findings& findings)
      : collective_(collective),
        table_(table),
        from_(table.reshard.from()),
        to_(table.reshard.to()),
        line_(line),
        findings_(findings),
        inputs_(table.ranks.size()),
        copy_index_(table.ranks.size()) {}

  void check() {
    if (table_.reshard.end_rank() > collective_.ranks())
      return fail(line_, fmt::format("a mesh names rank {}, but ngpus is {}",
                                     table_.reshard.end_rank() - 1, collective_.ranks()));
    for (int rank = 0; rank < collective_.ranks(); ++rank) {
      check_bounds(rank, "input", table_.ranks[rank].inputs, from_);
      check_bounds(rank, "output", table_.ranks[rank].outputs, to_);
      for (int part = 0; part < collective_.parts(rank).output; ++part)
        if (!collective_.part_sources(rank, part))
          fail(line_, fmt::format("output box {} of rank {} is unspecified", part, rank));
    }
    if (findings_.failed()) return;
    for (const int rank : from_.mesh().ranks()) map_inputs(rank);

    std::map<int, ShardRanks> shards;
    for (const int rank : to_.mesh().ranks()) {
      ShardRanks& shard = shards[linear_coordinate<Shard>(to_, rank)];
      shard.resize(std::max(length(shard), linear_coordinate<Partial>(to_, rank) + 1));
      shard[linear_coordinate<Partial>(to_, rank)].push_back(rank);
    }
    for (const auto& [number, shard] : shards) check_outputs(shard);
    if (findings_.failed()) return;
    for (const auto& [number, shard] : shards) check_sources(shard);
    for (int rank = 0; rank < collective_.ranks() && !findings_.failed(); ++rank)
      for (int part = 0; part < length(inputs_[rank]); ++part)
        if (!inputs_[rank][part].is_needed)
          fail(table_.ranks[rank].inputs[part].line,
               fmt::format("input box {} of rank {} is the source of no output", part, rank));
  }

 private:
  /// The ranks that hold one shard of the target, indexed by Partial copy and then by replica.
  using ShardRanks = std::vector<std::vector<int>>;

  struct InputBox {
    Box global;  // In the element numbers of the whole source tensor.
    bool is_needed = false;
  };

  void fail(int line, std::string message) {
    findings_.error(FindingKind::malformed, line, std::move(message));
  }

  void check_bounds(int rank, std::string_view buffer, std::span<const BoxTable::Entry> entries,
                    const Layout& layout) {
    const std::int64_t elements = layout.local_elements(rank);
    for (const auto& [box, line] : entries)
      if (!box_lies_within(box, elements))
        fail(line, fmt::format("the box {} does not lie within rank {}'s {}, which has {}",
                               to_string(box), rank, buffer, pluralize(elements, "element")));
  }

  /// Maps a local box through `views` to the element numbers of the whole source tensor. Reports
  /// an error if the result is not a box.
  Box to_global(const BoxTable::Entry& entry, std::initializer_list<const SubtensorView*> views) {
    std::optional<Box> box = entry.box;
    for (const SubtensorView* view : views)
      if (box) box = view->map_box(*box);
    if (box) return box->merged();
    fail(entry.line, fmt::format("the box {} crosses a boundary of a shard or of the slice",
                                 to_string(entry.box)));
    return {};
  }

  void map_inputs(int rank) {
    copy_index_[rank] = linear_coordinate<Partial>(from_, rank);
    const SubtensorView view(from_, rank);
    for (const BoxTable::Entry& entry : table_.ranks[rank].inputs)
      inputs_[rank].push_back({to_global(entry, {&view})});
  }

  void check_outputs(const ShardRanks& shard) {
    const int first = shard[0][0];
    const std::vector<BoxTable::Entry>& entries = table_.ranks[first].outputs;
    const int line = entries.empty() ? line_ : entries[0].line;
    const auto [status, element] = check_coverage(entries, to_.local_elements(first));
    if (status == Coverage::Status::too_complex)
      fail(line,
           fmt::format("the boxes of rank {}'s output have too many strides to check", first));
    else if (status != Coverage::Status::exact)
      fail(line, fmt::format("element {} of rank {}'s output is in {}", element, first,
                             status == Coverage::Status::gap ? "no box" : "more than one box"));

    for (const std::vector<int>& replicas : shard)
      for (const int rank : replicas) {
        const std::vector<BoxTable::Entry>& own = table_.ranks[rank].outputs;
        const auto [own_box, first_box] =
            std::ranges::mismatch(own, entries, {}, &BoxTable::Entry::box, &BoxTable::Entry::box);
        if (own_box != own.end() || first_box != entries.end())
          fail(own_box == own.end() ? line : own_box->line,
               fmt::format("ranks {} and {} have the same target shard, but differ in box {}",
                           first, rank, own_box - own.begin()));
      }
  }

  void check_sources(const ShardRanks& shard) {
    const int first = shard[0][0];
    const SubtensorView view(to_, first);
    for (int part = 0; part < length(table_.ranks[first].outputs); ++part) {
      const Box expected = to_global(table_.ranks[first].outputs[part], {&view, &slice_});
      if (findings_.failed()) return;
      std::vector<std::vector<int>> copies_read;
      for (const std::vector<int>& replicas : shard)
        copies_read.push_back(source_copies(replicas, part, expected));
      if (reduces_to_full_value(copies_read)) continue;
      if (shard.size() > 1)
        report_wrong_box(first, part,
                         "and its other Partial copies do not reduce to the full value");
      else if (from_.op())
        report_wrong_box(first, part, "does not read each Partial copy of the source exactly once");
      else
        report_wrong_box(first, part,
                         fmt::format("must have 1 source, not {}", copies_read[0].size()));
    }
  }

  /// Returns the source's Partial copies that output box `part` reads, ascending. Reports a source
  /// whose elements are not `expected`, and replicas that read different copies.
  std::vector<int> source_copies(const std::vector<int>& replicas, int part, const Box& expected) {
    std::vector<int> agreed;
    std::optional<Sources> last;
    for (const int rank : replicas) {
      Sources sources = collective_.part_sources(rank, part).value_or(Sources{});
      if (sources == last) continue;
      std::vector<int> copies;
      for (const Source& source : sources)
        for (int source_rank = source.rank; source_rank < source.rank + source.ranks;
             ++source_rank) {
          copies.push_back(copy_index_[source_rank]);
          inputs_[source_rank][source.index].is_needed = true;
          if (const Box& actual = inputs_[source_rank][source.index].global; actual != expected)
            report_wrong_box(
                rank, part,
                fmt::format("is the tensor's elements {}, but its source is {}",
                            to_string(expected), to_string(actual)),
                {{findings_.location(table_.ranks[source_rank].inputs[source.index].line),
                  fmt::format("the source is input box {} of rank {}", source.index,
                              source_rank)}});
        }
      std::ranges::sort(copies);
      if (last && copies != agreed)
        report_wrong_box(
            rank, part,
            fmt::format("reads different Partial copies than its replica, rank {}", replicas[0]));
      agreed = std::move(copies);
      last = std::move(sources);
    }
    return agreed;
  }

  /// Returns true if the target's Partial copies reduce to the full value. `copies_read` lists, for
  /// each of them, the source copies that it reads. Each source copy must be read exactly once. For
  /// avg the result is a mean of means, so the source copies need only have equal weights.
  bool reduces_to_full_value(const std::vector<std::vector<int>>& copies_read) const {
    const bool averages = table_.reshard.op() == Op::avg;
    std::vector<int> read_counts(linear_coordinate<Partial>(from_, from_.mesh().ranks().back()) +
                                 1);
    for (const std::vector<int>& copies : copies_read) {
      if (averages && (copies.empty() || copies.size() != copies_read[0].size())) return false;
      for (const int copy : copies) ++read_counts[copy];
    }
    return std::ranges::count(read_counts, averages ? read_counts[0] : 1) == length(read_counts);
  }

  void report_wrong_box(int rank, int part, const std::string& problem,
                        std::vector<Note> notes = {}) {
    findings_.add(FindingKind::wrong_result,
                  {.place = findings_.location(table_.ranks[rank].outputs[part].line),
                   .message = fmt::format("output box {} of rank {} {}", part, rank, problem),
                   .notes = std::move(notes)});
  }

  const Collective& collective_;
  const BoxTable& table_;
  const Layout& from_;
  const Layout& to_;
  SubtensorView slice_{table_.reshard.slice()};
  int line_;
  Findings& findings_;
  std::vector<std::vector<InputBox>> inputs_;  // Indexed by rank and part.
  std::vector<int> copy_index_;                // Indexed by rank: its Partial copy of the source.
};

}  // namespace

void check_boxes(const Collective& collective, const BoxTable& table, int line,
                 Findings& findings) {
  BoxTableChecker(collective, table, line, findings).check();
}

}  // namespace tutti
