// What `bench --against` times beside tutti.
#pragma once

#include <tutti/tools/cli/commands.h>
#include <tutti/tools/cli/launch.h>
#include <tutti/tools/workload/baseline.h>

namespace tutti::cli {

enum class Peer : std::uint8_t { mpi, nccl, copy };

std::optional<Peer> peer_flag(const Flag& text);

/// As a table's heading has it.
std::string_view name(Peer peer);

/// Throws a UsageError where it could not work on those ranks' buffers.
void require_possible(Peer peer, const Launch& launch, Backend backend);

/// All ranks call this together.
Baseline make_baseline(Peer peer, const Launch& launch, Communicator& communicator,
                       std::size_t max_bytes);

}  // namespace tutti::cli
