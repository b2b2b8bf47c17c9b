#include <tutti/compiler/verify/reshard/boxes.h>
#include <tutti/compiler/verify/reshard/cover.h>
#include <tutti/compiler/verify/reshard/view.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

namespace tutti {
namespace {

bool lies_within(const Box& box, std::int64_t elements) {
  if (box.offset < 0 || box.offset >= elements) return false;
  std::int64_t least = box.offset;
  std::int64_t most = box.offset;
  std::int64_t size = 1;
  for (const auto [count, stride] : box.axes) {
    if (count < 1 || count > elements / size) return false;
    if (count > 1 && std::abs(stride) > elements / (count - 1)) return false;
    size *= count;
    (stride < 0 ? least : most) += stride * (count - 1);
    if (least < 0 || most >= elements) return false;
  }
  return true;
}

class BoxChecker {
 public:
  BoxChecker(const Collective& collective, const BoxTable& table, int line, Findings& findings)
      : collective_(collective),
        table_(table),
        from_(table.reshard.from()),
        to_(table.reshard.to()),
        line_(line),
        findings_(findings),
        inputs_(table.ranks.size()),
        copies_(table.ranks.size()) {}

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
    for (const int rank : from_.mesh().ranks()) lift_inputs(rank);

    std::map<int, Holders> shards;
    for (const int rank : to_.mesh().ranks()) {
      Holders& shard = shards[number_among<Shard>(to_, rank)];
      shard.resize(std::max(length(shard), number_among<Partial>(to_, rank) + 1));
      shard[number_among<Partial>(to_, rank)].push_back(rank);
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
  /// The ranks with one shard of the target: by Partial copy, its replicas.
  using Holders = std::vector<std::vector<int>>;

  struct Input {
    Box lifted;
    bool is_needed = false;
  };

  void fail(int line, std::string message) {
    findings_.error(FindingKind::malformed, line, std::move(message));
  }

  void check_bounds(int rank, std::string_view buffer, std::span<const BoxTable::Entry> entries,
                    const Layout& layout) {
    const std::int64_t elements = layout.local_elements(rank);
    for (const auto& [box, line] : entries)
      if (!lies_within(box, elements))
        fail(line, fmt::format("the box {} does not lie within rank {}'s {}, which has {}",
                               to_string(box), rank, buffer, pluralize(elements, "element")));
  }

  /// In the elements of the whole source.
  Box lift(const BoxTable::Entry& entry, std::initializer_list<const View*> views) {
    std::optional<Box> box = entry.box;
    for (const View* view : views)
      if (box) box = view->lift(*box);
    if (box) return box->merged();
    fail(entry.line, fmt::format("the box {} runs across an edge of a shard or of the slice",
                                 to_string(entry.box)));
    return {};
  }

  void lift_inputs(int rank) {
    copies_[rank] = number_among<Partial>(from_, rank);
    const View view(from_, rank);
    for (const BoxTable::Entry& entry : table_.ranks[rank].inputs)
      inputs_[rank].push_back({lift(entry, {&view})});
  }

  void check_outputs(const Holders& shard) {
    const int first = shard[0][0];
    const std::vector<BoxTable::Entry>& entries = table_.ranks[first].outputs;
    const int line = entries.empty() ? line_ : entries[0].line;
    const auto [kind, element] = check_cover(entries, to_.local_elements(first));
    if (kind == Cover::Kind::too_intricate)
      fail(line,
           fmt::format("the boxes of rank {}'s output have too many strides to check", first));
    else if (kind != Cover::Kind::exact)
      fail(line, fmt::format("element {} of rank {}'s output is in {}", element, first,
                             kind == Cover::Kind::gap ? "no box" : "more than one box"));

    for (const std::vector<int>& replicas : shard)
      for (const int rank : replicas) {
        const std::vector<BoxTable::Entry>& own = table_.ranks[rank].outputs;
        const auto [ours, theirs] =
            std::ranges::mismatch(own, entries, {}, &BoxTable::Entry::box, &BoxTable::Entry::box);
        if (ours != own.end() || theirs != entries.end())
          fail(ours == own.end() ? line : ours->line,
               fmt::format("ranks {} and {} have one shard of the target, but differ in box {}",
                           first, rank, ours - own.begin()));
      }
  }

  void check_sources(const Holders& shard) {
    const int first = shard[0][0];
    const View view(to_, first);
    for (int part = 0; part < length(table_.ranks[first].outputs); ++part) {
      const Box wanted = lift(table_.ranks[first].outputs[part], {&view, &slice_});
      if (findings_.failed()) return;
      std::vector<std::vector<int>> taken;
      for (const std::vector<int>& replicas : shard)
        taken.push_back(copies_in(replicas, part, wanted));
      if (make_the_value(taken)) continue;
      if (shard.size() > 1)
        blame(first, part, "and the other Partial copies do not come to the whole value");
      else if (from_.op())
        blame(first, part, "does not take each Partial copy of the source once");
      else
        blame(first, part, fmt::format("must have 1 source, not {}", taken[0].size()));
    }
  }

  /// The Partial copies of the source that one output box takes, ascending.
  std::vector<int> copies_in(const std::vector<int>& replicas, int part, const Box& wanted) {
    std::vector<int> agreed;
    std::optional<Sources> last;
    for (const int rank : replicas) {
      Sources sources = collective_.part_sources(rank, part).value_or(Sources{});
      if (sources == last) continue;
      std::vector<int> copies;
      for (const Source& source : sources)
        for (int giver = source.rank; giver < source.rank + source.ranks; ++giver) {
          copies.push_back(copies_[giver]);
          inputs_[giver][source.index].is_needed = true;
          if (const Box& given = inputs_[giver][source.index].lifted; given != wanted)
            blame(rank, part,
                  fmt::format("is the tensor's elements {}, but its source is {}",
                              to_string(wanted), to_string(given)),
                  {{findings_.at(table_.ranks[giver].inputs[source.index].line),
                    fmt::format("that is input box {} of rank {}", source.index, giver)}});
        }
      std::ranges::sort(copies);
      if (last && copies != agreed)
        blame(rank, part, fmt::format("takes other copies than its replica, rank {}", replicas[0]));
      agreed = std::move(copies);
      last = std::move(sources);
    }
    return agreed;
  }

  /// Each copy counts once. A mean of means needs only that all weigh the same.
  bool make_the_value(const std::vector<std::vector<int>>& taken) const {
    const bool averages = table_.reshard.op() == Op::avg;
    std::vector<int> times(number_among<Partial>(from_, from_.mesh().ranks().back()) + 1);
    for (const std::vector<int>& copies : taken) {
      if (averages && (copies.empty() || copies.size() != taken[0].size())) return false;
      for (const int copy : copies) ++times[copy];
    }
    return std::ranges::count(times, averages ? times[0] : 1) == length(times);
  }

  void blame(int rank, int part, const std::string& fault, std::vector<Note> notes = {}) {
    findings_.add(FindingKind::wrong_result,
                  {.place = findings_.at(table_.ranks[rank].outputs[part].line),
                   .message = fmt::format("output box {} of rank {} {}", part, rank, fault),
                   .notes = std::move(notes)});
  }

  const Collective& collective_;
  const BoxTable& table_;
  const Layout& from_;
  const Layout& to_;
  View slice_{table_.reshard.slice()};
  int line_;
  Findings& findings_;
  std::vector<std::vector<Input>> inputs_;  // by rank and part
  std::vector<int> copies_;                 // by rank: which Partial copy of the source it has
};

}  // namespace

void check_boxes(const Collective& collective, const BoxTable& table, int line,
                 Findings& findings) {
  BoxChecker(collective, table, line, findings).check();
}

}  // namespace tutti
