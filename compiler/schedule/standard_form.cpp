#include <tutti/compiler/schedule/standard_form.h>
#include <tutti/compiler/schedule/strict_syntax.h>
#include <tutti/dsl/tensor/box_table.h>
#include <tutti/dsl/tensor/partition.h>
#include <tutti/dsl/value_table.h>

#include <algorithm>

namespace tutti {
namespace {

/// Returns whether the boxes are consecutive ranges of `box_elements` elements that cover `total`.
bool are_equal_ranges(const std::vector<BoxTable::Entry>& entries, std::int64_t box_elements,
                      std::int64_t total) {
  std::int64_t offset = 0;
  for (const BoxTable::Entry& entry : entries) {
    if (entry.box.merged() != Box{offset, {{box_elements, 1}}}.merged()) return false;
    offset += box_elements;
  }
  return offset == total;
}

bool has_equal_ranges(const BoxTable& table) {
  if (table.ranks[0].outputs.empty()) return false;
  const std::int64_t box_elements = table.ranks[0].outputs[0].box.elements();
  for (int rank = 0; const auto& [inputs, outputs] : table.ranks) {
    if (!are_equal_ranges(inputs, box_elements, table.reshard.from().local_elements(rank)) ||
        !are_equal_ranges(outputs, box_elements, table.reshard.to().local_elements(rank)))
      return false;
    ++rank;
  }
  return true;
}

/// Returns whether the text of the slice and of both layouts fits MSCCL's limit on an attribute.
bool fits_in_attributes(const Reshard& reshard) {
  const auto is_short = [](const std::string& text) { return text.size() <= max_attribute_bytes; };
  return is_short(to_string(reshard.slice())) &&
         std::ranges::all_of(std::array{reshard.from(), reshard.to()}, [&](const Layout& layout) {
           return is_short(format_sizes(layout.shape())) && is_short(to_string(layout.mesh())) &&
                  is_short(to_string(layout.placements()));
         });
}

/// Returns whether both have the same buffer sizes, and the same sources for each output chunk.
bool have_same_specification(const Collective& a, const Collective& b) {
  for (int rank = 0; rank < a.ranks(); ++rank) {
    if (a.input_chunks(rank) != b.input_chunks(rank) ||
        a.output_chunks(rank) != b.output_chunks(rank))
      return false;
    for (int index = 0; index < a.output_chunks(rank); ++index) {
      const Sources a_sources = a.sources(rank, index).value_or(Sources{});
      const Sources b_sources = b.sources(rank, index).value_or(Sources{});
      if (a_sources != b_sources && expand(a_sources) != expand(b_sources)) return false;
    }
  }
  return true;
}

}  // namespace

std::optional<Collective> standard_form(const Collective& reshard) {
  const BoxTable* table = reshard.boxes();
  if (table == nullptr || !has_equal_ranges(*table) || !fits_in_attributes(table->reshard) ||
      summed_copies(table->reshard.from()) > 1)
    return std::nullopt;
  for (const CollectiveKind kind : {CollectiveKind::allreduce, CollectiveKind::allgather,
                                    CollectiveKind::reducescatter, CollectiveKind::alltoall}) {
    const Parts parts = standard_parts(kind, reshard.ranks());
    const int chunks = reshard.input_chunks(0) / parts.input;
    if (chunks == 0 || std::int64_t{chunks} * parts.output != reshard.output_chunks(0)) continue;
    Collective candidate(kind, {.ranks = reshard.ranks(), .chunks = chunks});
    if (have_same_specification(reshard, candidate)) return candidate;
  }
  return std::nullopt;
}

CollectiveKind header_kind(const Collective& collective) {
  const std::optional<Collective> standard = standard_form(collective);
  return (standard ? *standard : collective).kind();
}

}  // namespace tutti
