#include <tutti/compiler/schedule/standard_form.h>
#include <tutti/compiler/schedule/strict_syntax.h>
#include <tutti/dsl/tensor/box_table.h>
#include <tutti/dsl/values.h>

#include <algorithm>

namespace tutti {
namespace {

bool are_equal_ranges(const std::vector<BoxTable::Entry>& entries, std::int64_t each,
                      std::int64_t total) {
  std::int64_t offset = 0;
  for (const BoxTable::Entry& entry : entries) {
    if (entry.box.merged() != Box{offset, {{each, 1}}}.merged()) return false;
    offset += each;
  }
  return offset == total;
}

bool has_equal_ranges(const BoxTable& table) {
  if (table.ranks[0].outputs.empty()) return false;
  const std::int64_t each = table.ranks[0].outputs[0].box.elements();
  for (int rank = 0; const auto& [inputs, outputs] : table.ranks) {
    if (!are_equal_ranges(inputs, each, table.reshard.from().local_elements(rank)) ||
        !are_equal_ranges(outputs, each, table.reshard.to().local_elements(rank)))
      return false;
    ++rank;
  }
  return true;
}

bool has_short_notation(const Reshard& reshard) {
  const auto is_short = [](const std::string& text) { return text.size() <= longest_value; };
  return is_short(to_string(reshard.slice())) &&
         std::ranges::all_of(std::array{reshard.from(), reshard.to()}, [&](const Layout& end) {
           return is_short(format_sizes(end.shape())) && is_short(to_string(end.mesh())) &&
                  is_short(to_string(end.placements()));
         });
}

bool ask_the_same(const Collective& a, const Collective& b) {
  for (int rank = 0; rank < a.ranks(); ++rank) {
    if (a.input_chunks(rank) != b.input_chunks(rank) ||
        a.output_chunks(rank) != b.output_chunks(rank))
      return false;
    for (int index = 0; index < a.output_chunks(rank); ++index) {
      const Sources ours = a.sources(rank, index).value_or(Sources{});
      const Sources theirs = b.sources(rank, index).value_or(Sources{});
      if (ours != theirs && expand(ours) != expand(theirs)) return false;
    }
  }
  return true;
}

}  // namespace

std::optional<Collective> standard_form(const Collective& reshard) {
  const BoxTable* table = reshard.boxes();
  if (table == nullptr || !has_equal_ranges(*table) || !has_short_notation(table->reshard))
    return std::nullopt;
  for (const CollectiveKind kind : {CollectiveKind::allreduce, CollectiveKind::allgather,
                                    CollectiveKind::reducescatter, CollectiveKind::alltoall}) {
    const Parts parts = standard_parts(kind, reshard.ranks());
    const int chunks = reshard.input_chunks(0) / parts.input;
    if (chunks == 0 || std::int64_t{chunks} * parts.output != reshard.output_chunks(0)) continue;
    Collective candidate(kind, {.ranks = reshard.ranks(), .chunks = chunks});
    if (ask_the_same(reshard, candidate)) return candidate;
  }
  return std::nullopt;
}

CollectiveKind header_kind(const Collective& collective) {
  const std::optional<Collective> standard = standard_form(collective);
  return (standard ? *standard : collective).kind();
}

}  // namespace tutti
