// A checkpoint with one safetensors file for each rank, which has that rank's shard of every
// tensor. docs/checkpoints.md describes the metadata in which tutti records the layouts.
#pragma once

#include <tutti/tools/checkpoint/checkpoint_reader.h>
#include <tutti/tools/checkpoint/rules.h>
#include <tutti/tools/checkpoint/staged_output.h>

namespace tutti::checkpoint {

/// Reads files that record their layouts. `first` is the first of `paths`.
void read_rank_set(CheckpointReader& reader, const SafetensorsFile& first,
                   const std::vector<std::string>& paths);

/// Reads files that record no layouts. `paths` are in the order of their ranks.
void read_foreign_rank_set(CheckpointReader& reader, const Sharding& sharding,
                           const std::vector<std::string>& paths);

/// Creates the files with no data yet, and sets the shards of `targets`, which are all on `mesh`.
void create_rank_set(StagedOutput& output, const Checkpoint& source, const Mesh& mesh,
                     std::vector<StoredTensor>& targets, const ProgressCallback& progress);

}  // namespace tutti::checkpoint
