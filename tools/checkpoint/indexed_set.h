// A checkpoint of whole tensors in several safetensors files, with an index that names the file of
// each tensor. This is how Hugging Face stores a large model.
#pragma once

#include <tutti/dsl/support/json_document.h>
#include <tutti/tools/checkpoint/checkpoint_reader.h>
#include <tutti/tools/checkpoint/staged_output.h>

namespace tutti::checkpoint {

inline constexpr std::string_view index_suffix = ".safetensors.index.json";

/// Returns the text of `node`. Throws a UsageError unless it is a file's name, with no folder.
const std::string& plain_file_name(const JsonDocument::Node& node);

void read_indexed_set(CheckpointReader& reader, const std::string& index_path);

/// Creates the index, and the files with no data yet. Sets the shards of `targets`. Without
/// `max_shard_bytes`, a checkpoint that was once an indexed set gets its original files.
void create_indexed_set(StagedOutput& output, const Checkpoint& source,
                        std::optional<std::int64_t> max_shard_bytes,
                        std::vector<StoredTensor>& targets);

}  // namespace tutti::checkpoint
