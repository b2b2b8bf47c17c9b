#include <tutti/dsl/collective.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/box_table.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {
namespace {

int checked_ranks(const Shape& shape, Here where) {
  require(shape.ranks >= 1 && shape.ranks <= limits::ranks,
          fmt::format("a collective has 1 to {} ranks, not {}", limits::ranks, shape.ranks), where);
  return shape.ranks;
}

}  // namespace

std::optional<Pattern> find_pattern(std::string_view text) {
  if (same_name(text, "reduce_scatter")) return Pattern::reducescatter;
  const std::optional<int> found = find_name(pattern_names, text);
  return found ? std::optional(static_cast<Pattern>(*found)) : std::nullopt;
}

Parts standard_parts(Pattern pattern, int ranks) {
  switch (pattern) {
    case Pattern::allgather:
    case Pattern::gather:
      return {.input = 1, .output = ranks};
    case Pattern::reducescatter:
    case Pattern::scatter:
      return {.input = ranks, .output = 1};
    case Pattern::alltoall:
      return {.input = ranks, .output = ranks};
    default:
      return {};
  }
}

Collective::Collective(Pattern pattern, const Shape& shape, Here where)
    : name_(tutti::name(pattern)),
      pattern_(pattern),
      shape_(shape),
      parts_(checked_ranks(shape, where), standard_parts(pattern, shape.ranks)) {
  settle_sizes(where);
}

Collective::Collective(std::string name, const Shape& shape, Parts parts, Here where)
    : Collective(std::move(name), shape, std::vector(checked_ranks(shape, where), parts), where) {}

Collective::Collective(std::string name, const Shape& shape, std::vector<Parts> parts_by_rank,
                       Here where)
    : name_(std::move(name)),
      pattern_(Pattern::custom),
      shape_(shape),
      parts_(std::move(parts_by_rank)) {
  require(std::ssize(parts_) == checked_ranks(shape, where),
          fmt::format("there are sizes for {}, but {}", counted(std::ssize(parts_), "rank"),
                      counted(shape.ranks, "rank")),
          where);
  settle_sizes(where);
}

Collective::Collective(std::shared_ptr<const BoxTable> table, int chunks, Here where)
    : name_("reshard"),
      pattern_(Pattern::custom),
      shape_{.ranks = length(table->ranks), .chunks = chunks},
      boxes_(std::move(table)) {
  parts_.reserve(checked_ranks(shape_, where));
  for (const BoxTable::Rank& rank : boxes_->ranks)
    parts_.push_back({.input = length(rank.inputs), .output = length(rank.outputs)});
  settle_sizes(where);
}

void Collective::settle_sizes(Here where) {
  require(shape_.chunks >= 1, fmt::format("a part has at least 1 chunk, not {}", shape_.chunks),
          where);
  require(shape_.root >= 0 && shape_.root < ranks(),
          fmt::format("root {} is not one of the ranks 0 to {}", shape_.root, ranks() - 1), where);
  most_parts_ = {.input = 0, .output = 0};
  for (const Parts& parts : parts_) {
    require(parts.input >= 0 && parts.output >= 0, "a buffer cannot have a negative size", where);
    most_parts_.input = std::max(most_parts_.input, parts.input);
    most_parts_.output = std::max(most_parts_.output, parts.output);
  }
  const std::int64_t largest =
      std::int64_t{std::max(most_parts_.input, most_parts_.output)} * shape_.chunks;
  require(largest > 0 || boxes_ != nullptr, "the collective has no chunks", where);
  require(!shape_.in_place || boxes_ == nullptr, "a reshard cannot run in place", where);
  require(largest <= limits::chunks / ranks(),
          fmt::format("{} of {} each are past the limit of {} chunks in all",
                      counted(ranks(), "rank"), counted(largest, "chunk"), limits::chunks),
          where);
}

void Collective::expect(int rank, int part, Sources sources, Here where) {
  const auto fail = [&](std::string message) {
    throw ProgramError(Diagnostic{.place = place_of(where), .message = std::move(message)});
  };
  if (pattern_ != Pattern::custom) fail(fmt::format("the outputs of {} are fixed", name_));
  if (rank < 0 || rank >= ranks() || part < 0 || part >= parts_[rank].output)
    fail(fmt::format("rank {} has no output part {}", rank, part));
  for (const Source& source : sources) {
    if (source.ranks < 1) fail(fmt::format("a source spans at least 1 rank, not {}", source.ranks));
    for (int from = source.rank; from - source.rank < source.ranks; ++from)
      if (from < 0 || from >= ranks() || source.index < 0 || source.index >= parts_[from].input)
        fail(fmt::format("rank {} has no input part {}", from, source.index));
  }
  for (const Source& source : sources) listed_sources_ += source.ranks;
  if (!expected_.emplace(std::pair(rank, part), std::move(sources)).second)
    fail(fmt::format("output part {} of rank {} is specified twice", part, rank));
}

Collective Collective::reshaped(const Shape& shape) const {
  require(shape.ranks == ranks(), "a collective cannot be reshaped to other ranks");
  Collective result = *this;
  result.shape_ = shape;
  result.settle_sizes(Here());
  return result;
}

int Collective::input_offset(int rank) const {
  const bool gathers = pattern_ == Pattern::allgather || pattern_ == Pattern::gather;
  return in_place() && gathers ? rank * shape_.chunks : 0;
}

int Collective::output_offset(int rank) const {
  const bool scatters = pattern_ == Pattern::reducescatter || pattern_ == Pattern::scatter;
  return in_place() && scatters ? rank * shape_.chunks : 0;
}

bool Collective::gives_input(int rank) const {
  if (spreads_from_root(pattern_)) return rank == shape_.root;
  return parts_[rank].input > 0;
}

bool Collective::asks_output(int rank) const {
  if (collects_at_root(pattern_)) return rank == shape_.root;
  if (pattern_ != Pattern::custom) return true;
  const auto first = expected_.lower_bound({rank, 0});
  return first != expected_.end() && first->first.first == rank;
}

std::optional<Sources> Collective::part_sources(int rank, int part) const {
  if (!asks_output(rank)) return std::nullopt;
  switch (pattern_) {
    case Pattern::allreduce:
    case Pattern::reduce:
      return Sources{{.rank = 0, .index = 0, .ranks = ranks()}};
    case Pattern::broadcast:
      return Sources{{.rank = shape_.root, .index = 0}};
    case Pattern::allgather:
    case Pattern::gather:
      return Sources{{.rank = part, .index = 0}};
    case Pattern::reducescatter:
      return Sources{{.rank = 0, .index = rank, .ranks = ranks()}};
    case Pattern::alltoall:
      return Sources{{.rank = part, .index = rank}};
    case Pattern::scatter:
      return Sources{{.rank = shape_.root, .index = rank}};
    case Pattern::custom:
      break;
  }
  const auto found = expected_.find({rank, part});
  return found == expected_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Sources> Collective::sources(int rank, int index) const {
  std::optional<Sources> sources = part_sources(rank, index / shape_.chunks);
  if (sources)
    for (Source& source : *sources)
      source.index = source.index * shape_.chunks + index % shape_.chunks;
  return sources;
}

std::string to_string(const Collective& collective) {
  if (const BoxTable* table = collective.boxes())
    return "a reshard of " + to_string(table->reshard);
  const Pattern pattern = collective.pattern();
  if (!has_root(pattern)) return collective.name();
  return fmt::format("{} {} rank {}", collective.name(), spreads_from_root(pattern) ? "from" : "to",
                     collective.shape().root);
}

Collective allreduce(const Shape& shape, Here where) { return {Pattern::allreduce, shape, where}; }
Collective broadcast(const Shape& shape, Here where) { return {Pattern::broadcast, shape, where}; }
Collective reduce(const Shape& shape, Here where) { return {Pattern::reduce, shape, where}; }
Collective allgather(const Shape& shape, Here where) { return {Pattern::allgather, shape, where}; }
Collective reducescatter(const Shape& shape, Here where) {
  return {Pattern::reducescatter, shape, where};
}
Collective alltoall(const Shape& shape, Here where) { return {Pattern::alltoall, shape, where}; }
Collective gather(const Shape& shape, Here where) { return {Pattern::gather, shape, where}; }
Collective scatter(const Shape& shape, Here where) { return {Pattern::scatter, shape, where}; }

}  // namespace tutti
