// Tells apart the kinds of checkpoints that consist of safetensors files, and reads them.
#pragma once

#include <tutti/tools/checkpoint/checkpoint_reader.h>
#include <tutti/tools/checkpoint/rules.h>

namespace tutti::checkpoint {

/// The input is a file, an index or a folder. `sharding` describes a file for each rank, if the
/// files record no layouts.
void read_safetensors(CheckpointReader& reader, const std::optional<Sharding>& sharding);

}  // namespace tutti::checkpoint
