#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/checkpoint/chunks.h>
#include <tutti/tools/checkpoint/indexed_set.h>
#include <tutti/tools/checkpoint/messages.h>
#include <tutti/tools/checkpoint/rank_set.h>
#include <tutti/tools/checkpoint/read_safetensors.h>

#include <fmt/core.h>

namespace tutti::checkpoint {
namespace {

/// PyTorch's Hugging Face writer names the files of rank r "shard-<r + 1>-model-...". Returns
/// nullopt for any other name.
std::optional<int> rank_in_file_name(const std::string& path) {
  constexpr std::string_view prefix = "shard-";
  const std::string name = std::filesystem::path(path).filename();
  if (!name.starts_with(prefix)) return std::nullopt;
  const std::optional<std::int64_t> number =
      parse_integer(name.substr(prefix.size(), name.find('-', prefix.size()) - prefix.size()));
  if (!number || *number < 1 || *number > limits::ranks) return std::nullopt;
  return static_cast<int>(*number - 1);
}

/// Returns where each of the file's chunks starts in its tensor.
std::map<std::string, Sizes> read_saved_offsets(const SafetensorsFile& file) {
  const std::string* text = find_value(file.metadata, dcp_offsets_key);
  if (text == nullptr)
    fail(file.path,
         fmt::format("the metadata has no '{}', unlike that of the first file", dcp_offsets_key));
  std::map<std::string, Sizes> starts;
  try {
    const JsonDocument document(*text, "");
    for (const JsonDocument::Node& tensor : document.root().members()) {
      Sizes& start = starts[std::string(tensor.key())];
      for (const JsonDocument::Node& index : tensor.at("saved_offsets").elements())
        start.push_back(std::min(index.saturated_size(), limits::elements));
    }
  } catch (const UsageError& error) {
    fail(file.path,
         fmt::format("in the metadata '{}': {}", dcp_offsets_key, error.diagnostics()[0].message));
  }
  return starts;
}

/// Reads the files of PyTorch's HuggingFaceStorageWriter. They do not record a tensor's shape, so
/// it ends where its chunks do.
void read_chunk_files(CheckpointReader& reader, const std::vector<std::string>& paths) {
  std::map<std::string, ChunkedTensor> tensors;
  for (const std::string& path : paths) {
    const SafetensorsFile file = reader.open(path);
    const std::map<std::string, Sizes> starts = read_saved_offsets(file);
    const int rank = rank_in_file_name(path).value_or(0);
    for (const HeaderEntry& entry : file.entries) {
      const auto start = starts.find(entry.name);
      if (start == starts.end() || start->second.size() != entry.shape.size())
        fail(path,
             fmt::format("the metadata '{}' does not have an offset for each dimension of '{}'",
                         dcp_offsets_key, entry.name));
      ChunkedTensor& tensor =
          tensors.try_emplace(entry.name, ChunkedTensor{entry.name, entry.type, entry.shape})
              .first->second;
      if (tensor.type != entry.type || tensor.shape.size() != entry.shape.size())
        fail(path, fmt::format("'{}' is {} of {}, but an earlier file has {} of {}", entry.name,
                               format_sizes(entry.shape), entry.type.name,
                               format_sizes(tensor.chunks[0].shape), tensor.type.name));
      StoredChunk chunk{start->second, entry.shape, rank, file.number, entry.offset};
      // The offsets are PyTorch's, where one element holds two of F4.
      if (entry.type.name == "F4" && !chunk.start.empty()) chunk.start.back() *= 2;
      for (int dim = 0; dim < length(chunk.shape); ++dim)
        if (chunk.shape[dim] > 0)
          tensor.shape[dim] = std::max(tensor.shape[dim], chunk.start[dim] + chunk.shape[dim]);
      tensor.chunks.push_back(std::move(chunk));
    }
  }
  for (const auto& [name, tensor] : tensors)
    reader.checkpoint().tensors.push_back(from_chunks(tensor, reader.input(), reader.layouts()));
}

std::vector<std::string> paths_ending_with(const std::string& folder, std::string_view suffix) {
  std::vector<std::string> paths;
  for (const std::string& name : list_folder(folder))
    if (name.ends_with(suffix) && !name.starts_with('.'))
      paths.push_back(std::filesystem::path(folder) / name);
  return paths;
}

void read_unindexed_files(CheckpointReader& reader, const std::vector<std::string>& paths,
                          const std::optional<Sharding>& sharding) {
  const SafetensorsFile first = reader.open(paths[0]);
  const bool has_layouts = find_value(first.metadata, layouts_key) != nullptr;
  const bool has_offsets = find_value(first.metadata, dcp_offsets_key) != nullptr;
  if (sharding && (has_layouts || has_offsets))
    fail(first.path, "the file records its own layouts", "give no mesh or rules for the input");
  if (sharding) return read_foreign_rank_set(reader, *sharding, paths);
  if (has_layouts) return read_rank_set(reader, first, paths);
  if (has_offsets && paths[0] == reader.input() && rank_in_file_name(paths[0]))
    fail(first.path, "the file has only one rank's shards", "give its folder as the input");
  if (has_offsets) return read_chunk_files(reader, paths);
  if (paths.size() > 1)
    fail(reader.input(),
         fmt::format("the folder has {} safetensors files, but no index and no recorded layouts",
                     paths.size()),
         "if each file is one rank's, give their mesh and rules with --from-mesh and --from-rule");
  for (const HeaderEntry& entry : first.entries) reader.add_whole_tensor(first, entry);
}

}  // namespace

void read_safetensors(CheckpointReader& reader, const std::optional<Sharding>& sharding) {
  const std::string& input = reader.input();
  std::vector<std::string> paths{input};
  std::vector<std::string> indexes;
  if (std::error_code error; std::filesystem::is_directory(input, error)) {
    paths = paths_ending_with(input, safetensors_suffix);
    indexes = paths_ending_with(input, index_suffix);
  } else if (input.ends_with(".json")) {
    indexes = paths;
  }
  if (indexes.size() > 1)
    fail(input, fmt::format("the folder has several indexes: {}", quote_first_few(indexes)),
         "give one of them as the input");
  if (!indexes.empty() && sharding)
    fail(indexes[0], "an index is for whole tensors", "give no mesh or rules for the input");
  if (!indexes.empty()) return read_indexed_set(reader, indexes[0]);
  if (paths.empty()) fail(input, "the folder has no .safetensors or .distcp files");
  read_unindexed_files(reader, paths, sharding);
}

}  // namespace tutti::checkpoint
