#include <tutti/dsl/collective.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/enumerator.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/box_table.h>
#include <tutti/dsl/tensor/partition.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {
namespace {

int checked_ranks(const CollectiveConfig& config, SourceLocation where) {
  require(config.ranks >= 1 && config.ranks <= limits::ranks,
          fmt::format("a collective has 1 to {} ranks, not {}", limits::ranks, config.ranks),
          where);
  return config.ranks;
}

}  // namespace

std::optional<CollectiveKind> parse_collective_kind(std::string_view text) {
  if (equals_ignore_case(text, "reduce_scatter")) return CollectiveKind::reducescatter;
  const std::optional<int> found = find_name(collective_kind_names, text);
  return found ? std::optional(static_cast<CollectiveKind>(*found)) : std::nullopt;
}

Parts standard_parts(CollectiveKind kind, int ranks) {
  switch (kind) {
    case CollectiveKind::allgather:
    case CollectiveKind::gather:
      return {.input = 1, .output = ranks};
    case CollectiveKind::reducescatter:
    case CollectiveKind::scatter:
      return {.input = ranks, .output = 1};
    case CollectiveKind::alltoall:
      return {.input = ranks, .output = ranks};
    default:
      return {};
  }
}

Collective::Collective(CollectiveKind kind, const CollectiveConfig& config, SourceLocation where)
    : name_(tutti::name(kind)),
      kind_(checked_enumerator(kind, collective_kind_names, "CollectiveKind")),
      config_(config),
      parts_(checked_ranks(config, where), standard_parts(kind, config.ranks)) {
  resolve_sizes(where);
}

Collective::Collective(std::string name, const CollectiveConfig& config, Parts parts,
                       SourceLocation where)
    : Collective(std::move(name), config, std::vector(checked_ranks(config, where), parts), where) {
}

Collective::Collective(std::string name, const CollectiveConfig& config,
                       std::vector<Parts> parts_by_rank, SourceLocation where)
    : name_(std::move(name)),
      kind_(CollectiveKind::custom),
      config_(config),
      parts_(std::move(parts_by_rank)) {
  require(std::ssize(parts_) == checked_ranks(config, where),
          fmt::format("buffer sizes are given for {}, but the collective has {}",
                      pluralize(std::ssize(parts_), "rank"), pluralize(config.ranks, "rank")),
          where);
  resolve_sizes(where);
}

Collective::Collective(std::shared_ptr<const BoxTable> table, int chunks, SourceLocation where)
    : name_("reshard"),
      kind_(CollectiveKind::custom),
      config_{.ranks = length(table->ranks), .chunks = chunks},
      boxes_(std::move(table)) {
  parts_.reserve(checked_ranks(config_, where));
  for (const BoxTable::Rank& rank : boxes_->ranks)
    parts_.push_back({.input = length(rank.inputs), .output = length(rank.outputs)});
  resolve_sizes(where);
}

void Collective::resolve_sizes(SourceLocation where) {
  require(config_.chunks >= 1, fmt::format("a part has at least 1 chunk, not {}", config_.chunks),
          where);
  require(config_.root >= 0 && config_.root < ranks(),
          fmt::format("root {} is not one of the ranks 0 to {}", config_.root, ranks() - 1), where);
  max_parts_ = {.input = 0, .output = 0};
  for (const Parts& parts : parts_) {
    require(parts.input >= 0 && parts.output >= 0, "a buffer cannot have a negative size", where);
    max_parts_.input = std::max(max_parts_.input, parts.input);
    max_parts_.output = std::max(max_parts_.output, parts.output);
  }
  min_input_parts_ = std::ranges::min(parts_, {}, &Parts::input).input;
  const std::int64_t largest =
      std::int64_t{std::max(max_parts_.input, max_parts_.output)} * config_.chunks;
  require(largest > 0 || boxes_ != nullptr, "the collective has no chunks", where);
  require(!config_.in_place || boxes_ == nullptr, "a reshard cannot run in place", where);
  require(largest <= limits::chunks / ranks(),
          fmt::format("{} of {} each are past the limit of {} chunks in all",
                      pluralize(ranks(), "rank"), pluralize(largest, "chunk"), limits::chunks),
          where);
}

void Collective::expect(int rank, int part, Sources sources, SourceLocation where) {
  const auto fail = [&](std::string message) {
    throw ProgramError(Diagnostic{.place = to_file_location(where), .message = std::move(message)});
  };
  if (kind_ != CollectiveKind::custom) fail(fmt::format("the outputs of {} are fixed", name_));
  if (has_program_.is_set)
    fail("this expect has no effect, because a Program was already made from the collective");
  if (rank < 0 || rank >= ranks() || part < 0 || part >= parts_[rank].output)
    fail(fmt::format("rank {} has no output part {}", rank, part));
  for (const Source& source : sources) {
    if (source.ranks < 1) fail(fmt::format("a source spans at least 1 rank, not {}", source.ranks));
    if (source.rank >= 0 && source.ranks <= ranks() - source.rank && source.index >= 0 &&
        source.index < min_input_parts_)
      continue;
    for (int from = source.rank; from - source.rank < source.ranks; ++from)
      if (from < 0 || from >= ranks() || source.index < 0 || source.index >= parts_[from].input)
        fail(fmt::format("rank {} has no input part {}", from, source.index));
  }
  const auto [entry, is_new] = expected_.emplace(std::pair(rank, part), std::move(sources));
  if (!is_new) fail(fmt::format("output part {} of rank {} is specified twice", part, rank));
  // One range of ranks costs no more to verify than an output of a standard collective.
  for (const Source& source : entry->second)
    listed_sources_ += entry->second.size() == 1 ? 1 : source.ranks;
}

Collective Collective::with_config(const CollectiveConfig& config) const {
  require(config.ranks == ranks(), "a collective's number of ranks cannot be changed");
  Collective result = *this;
  result.config_ = config;
  result.resolve_sizes(SourceLocation());
  return result;
}

int Collective::input_offset(int rank) const {
  const bool gathers = kind_ == CollectiveKind::allgather || kind_ == CollectiveKind::gather;
  return in_place() && gathers ? rank * config_.chunks : 0;
}

int Collective::output_offset(int rank) const {
  const bool scatters = kind_ == CollectiveKind::reducescatter || kind_ == CollectiveKind::scatter;
  return in_place() && scatters ? rank * config_.chunks : 0;
}

bool Collective::has_input(int rank) const {
  if (spreads_from_root(kind_)) return rank == config_.root;
  return parts_[rank].input > 0;
}

bool Collective::has_output(int rank) const {
  if (collects_at_root(kind_)) return rank == config_.root;
  if (kind_ != CollectiveKind::custom) return true;
  const auto first = expected_.lower_bound({rank, 0});
  return first != expected_.end() && first->first.first == rank;
}

std::optional<Sources> Collective::part_sources(int rank, int part) const {
  if (!has_output(rank)) return std::nullopt;
  switch (kind_) {
    case CollectiveKind::allreduce:
    case CollectiveKind::reduce:
      return Sources{{.rank = 0, .index = 0, .ranks = ranks()}};
    case CollectiveKind::broadcast:
      return Sources{{.rank = config_.root, .index = 0}};
    case CollectiveKind::allgather:
    case CollectiveKind::gather:
      return Sources{{.rank = part, .index = 0}};
    case CollectiveKind::reducescatter:
      return Sources{{.rank = 0, .index = rank, .ranks = ranks()}};
    case CollectiveKind::alltoall:
      return Sources{{.rank = part, .index = rank}};
    case CollectiveKind::scatter:
      return Sources{{.rank = config_.root, .index = rank}};
    case CollectiveKind::custom:
      break;
  }
  const auto found = expected_.find({rank, part});
  return found == expected_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Sources> Collective::sources(int rank, int index) const {
  std::optional<Sources> sources = part_sources(rank, index / config_.chunks);
  if (sources)
    for (Source& source : *sources)
      source.index = source.index * config_.chunks + index % config_.chunks;
  return sources;
}

bool Collective::uses_reduction() const {
  using enum CollectiveKind;
  if (boxes_ != nullptr) return boxes_->reshard.op().has_value();
  if (kind_ != custom) return kind_ == allreduce || kind_ == reduce || kind_ == reducescatter;
  return std::ranges::any_of(expected_, [](const auto& output) {
    return output.second.size() != 1 || output.second.front().ranks != 1;
  });
}

int avg_divisor(const Collective& collective, int contributions) {
  const BoxTable* table = collective.boxes();
  return std::max(contributions / (table != nullptr ? summed_copies(table->reshard.from()) : 1), 1);
}

std::string to_string(const Collective& collective) {
  if (const BoxTable* table = collective.boxes())
    return "a reshard of " + to_string(table->reshard);
  const CollectiveKind kind = collective.kind();
  if (!has_root(kind)) return collective.name();
  return fmt::format("{} {} rank {}", collective.name(), spreads_from_root(kind) ? "from" : "to",
                     collective.config().root);
}

Collective allreduce(const CollectiveConfig& config, SourceLocation where) {
  return {CollectiveKind::allreduce, config, where};
}
Collective broadcast(const CollectiveConfig& config, SourceLocation where) {
  return {CollectiveKind::broadcast, config, where};
}
Collective reduce(const CollectiveConfig& config, SourceLocation where) {
  return {CollectiveKind::reduce, config, where};
}
Collective allgather(const CollectiveConfig& config, SourceLocation where) {
  return {CollectiveKind::allgather, config, where};
}
Collective reducescatter(const CollectiveConfig& config, SourceLocation where) {
  return {CollectiveKind::reducescatter, config, where};
}
Collective alltoall(const CollectiveConfig& config, SourceLocation where) {
  return {CollectiveKind::alltoall, config, where};
}
Collective gather(const CollectiveConfig& config, SourceLocation where) {
  return {CollectiveKind::gather, config, where};
}
Collective scatter(const CollectiveConfig& config, SourceLocation where) {
  return {CollectiveKind::scatter, config, where};
}

}  // namespace tutti
