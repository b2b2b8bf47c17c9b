// From typed text to values. Each failure is a UsageError that names the flag.
#pragma once

#include <tutti/tools/cli/commands.h>
#include <tutti/tools/workload/rank_buffers.h>
#include <tutti/topologies/topology.h>

#include <optional>
#include <string_view>

namespace tutti::cli {

std::optional<int> integer_flag(std::string_view name, const Flag& text);
std::optional<std::int64_t> size_flag(std::string_view name, const Flag& text);
std::optional<Target> target_flag(const Flag& text);
double positive_flag(std::string_view name, std::string_view text);

/// Refuses an output that would replace one of the command's own inputs.
void require_apart(const Flag& output, std::initializer_list<std::string_view> inputs);

CollectiveKind pattern_named(std::string_view text);

Topology topology_of(const TopologyArguments& arguments);

/// With no name it is `full:N` with so many ranks in all, which any nodes share.
Topology topology_of(TopologyArguments arguments, int ranks);

struct RuntimeSettings {
  explicit RuntimeSettings(const RuntimeArguments& arguments, bool prefers_gpus = false);

  CommunicatorOptions communicator;
  std::optional<DataType> type;
  std::optional<Op> op;
  std::optional<bool> in_place;

  /// A reshard has an operation of its own, which the flag must not contradict.
  Op op_for(const Collective& collective) const;
};

}  // namespace tutti::cli
