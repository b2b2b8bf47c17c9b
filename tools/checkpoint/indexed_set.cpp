#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/checkpoint/indexed_set.h>
#include <tutti/tools/checkpoint/messages.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>

namespace tutti::checkpoint {
namespace {

constexpr std::int64_t default_shard_bytes = std::int64_t{5} << 30;

/// Maps the name of each tensor to the name of its file.
using WeightMap = std::map<std::string, std::string>;

WeightMap parse_weight_map(const std::string& text, const std::string& path) {
  const JsonDocument document(text, path);
  if (const auto metadata = document.root().find("metadata"))
    metadata->members();  // Throws unless it is an object.
  WeightMap files;
  for (const JsonDocument::Node& tensor : document.root().at("weight_map").members())
    files.emplace(tensor.key(), plain_file_name(tensor));
  return files;
}

/// Fills one file after another, in the natural order of the names, so that a layer stays together.
OriginalSet split_by_size(const Checkpoint& source, std::int64_t max_shard_bytes) {
  std::vector<const StoredTensor*> tensors;
  for (const StoredTensor& tensor : source.tensors) tensors.push_back(&tensor);
  std::ranges::stable_sort(tensors, [](const StoredTensor* a, const StoredTensor* b) {
    return ::strverscmp(a->name.c_str(), b->name.c_str()) < 0;
  });
  std::vector<int> file_numbers;
  int files = 1;
  std::int64_t total_bytes = 0;
  for (std::int64_t file_bytes = 0; const StoredTensor* tensor : tensors) {
    if (file_bytes > 0 && file_bytes + tensor->bytes() > max_shard_bytes) {
      ++files;
      file_bytes = 0;
    }
    file_numbers.push_back(files);
    file_bytes += tensor->bytes();
    total_bytes += tensor->bytes();
  }

  nlohmann::json index = nlohmann::json::object();
  if (source.original_set)
    index = nlohmann::json::parse(source.original_set->index_text, nullptr,
                                  /*allow_exceptions=*/true, /*ignore_comments=*/true);
  index["metadata"]["total_size"] = total_bytes;
  nlohmann::json& weight_map = index["weight_map"] = nlohmann::json::object();
  OriginalSet set{.index_name = fmt::format("model{}", index_suffix)};
  for (int i = 0; i < length(tensors); ++i) {
    const std::string file =
        fmt::format("model-{:05}-of-{:05}{}", file_numbers[i], files, safetensors_suffix);
    weight_map[tensors[i]->name] = file;
    set.metadata.try_emplace(file, source.metadata);
  }
  set.index_text = index.dump(2, ' ', /*ensure_ascii=*/true) + "\n";
  return set;
}

/// Returns whether the set still has exactly the tensors of `source`.
bool describes_tensors_of(const OriginalSet& set, const Checkpoint& source) {
  const WeightMap files = parse_weight_map(set.index_text, std::string(original_set_key));
  return std::ranges::equal(files, source.tensors, [&](const auto& listed, const auto& tensor) {
    return listed.first == tensor.name && set.metadata.contains(listed.second);
  });
}

}  // namespace

const std::string& plain_file_name(const JsonDocument::Node& node) {
  const std::string& name = node.text();
  if (name.empty() || name == "." || name == ".." || name.find('/') != std::string::npos ||
      name != escape_controls(name))
    node.fail(fmt::format("is '{}', which is not the name of a file in the same folder", name));
  return name;
}

void read_indexed_set(CheckpointReader& reader, const std::string& index_path) {
  const std::filesystem::path index(index_path);
  reader.files().size(reader.add_file(index_path));  // Throws unless it is a regular file.
  OriginalSet set{index.filename(),
                  decode_text(read_file(index_path, max_header_bytes), index_path)};
  WeightMap unread = parse_weight_map(set.index_text, index_path);
  for (const auto& [tensor, file] : unread) set.metadata.try_emplace(file);

  std::vector<std::string> missing;
  std::error_code error;
  for (const auto& [file, metadata] : set.metadata)
    if (!std::filesystem::exists(index.parent_path() / file, error) && !error)
      missing.push_back(file);
  if (!missing.empty())
    fail(index_path,
         fmt::format("the index names {}, which the folder lacks", quote_first_few(missing)));

  std::map<std::string, std::string> paths;  // By the name of a tensor.
  std::vector<std::string> unlisted;
  for (auto& [name, metadata] : set.metadata) {
    const SafetensorsFile file = reader.open(index.parent_path() / name);
    if (find_value(file.metadata, layouts_key) != nullptr)
      fail(file.path, "the file has one rank's shards, but an index is for whole tensors");
    metadata = file.metadata;
    for (const HeaderEntry& entry : file.entries) {
      if (const auto [other, is_new] = paths.try_emplace(entry.name, file.path); !is_new)
        fail(file.path, fmt::format("'{}' is also in {}", entry.name, other->second));
      const auto listed = unread.find(entry.name);
      if (listed == unread.end())
        unlisted.push_back(entry.name);
      else if (listed->second == name)
        unread.erase(listed);
      reader.add_whole_tensor(file, entry);
    }
  }
  if (!unread.empty())
    fail(index_path, fmt::format("the index puts '{}' in {}, but that file lacks it",
                                 unread.begin()->first, unread.begin()->second));
  if (!unlisted.empty())
    reader.checkpoint().warn(
        index_path, fmt::format("the index does not list {}, which the output will also have",
                                quote_first_few(unlisted)));
  reader.checkpoint().original_set = std::move(set);
}

void create_indexed_set(StagedOutput& output, const Checkpoint& source,
                        std::optional<std::int64_t> max_shard_bytes,
                        std::vector<StoredTensor>& targets) {
  const std::optional<OriginalSet>& original = source.original_set;
  const OriginalSet set =
      original && describes_tensors_of(*original, source) && !max_shard_bytes
          ? *original
          : split_by_size(source, max_shard_bytes.value_or(default_shard_bytes));
  const WeightMap files = parse_weight_map(set.index_text, set.index_name);
  std::map<std::string, std::vector<StoredTensor*>> contents;
  for (StoredTensor& tensor : targets) contents[files.at(tensor.name)].push_back(&tensor);
  for (const auto& [name, tensors] : contents)
    output.create_safetensors(name, set.metadata.at(name), tensors);
  output.write_text(set.index_name, set.index_text);
}

}  // namespace tutti::checkpoint
