#include <tutti/tools/checkpoint/checkpoint_reader.h>
#include <tutti/tools/checkpoint/messages.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti::checkpoint {

int CheckpointReader::add_file(const std::string& path) {
  progress_(0, 0);
  paths_.push_back(path);
  return files_.add_input(path);
}

SafetensorsFile CheckpointReader::open(const std::string& path) {
  const int number = add_file(path);
  const std::int64_t file_bytes = files_.size(number);
  std::string text(std::min<std::int64_t>(file_bytes, header_length_bytes), '\0');
  files_.read(number, 0, text);
  text.resize(parse_header_length(text, file_bytes, path));
  files_.read(number, header_length_bytes, text);
  SafetensorsFile file{parse_header(text, file_bytes, path), path, number};
  merge_metadata(file);
  return file;
}

void CheckpointReader::add_whole_tensor(const SafetensorsFile& file, const HeaderEntry& entry) {
  checkpoint_.tensors.push_back({entry.name,
                                 entry.type,
                                 layouts_.get_whole(entry.name, entry.type, entry.shape),
                                 {{entry.offset, file.number}}});
}

void CheckpointReader::finish() {
  std::ranges::sort(checkpoint_.tensors, {}, &StoredTensor::name);
  if (!conflicting_keys_.empty())
    checkpoint_.warn(
        input_, fmt::format("the files have different metadata for {}; the first value is used",
                            quote_first_few({conflicting_keys_.begin(), conflicting_keys_.end()})));
}

void CheckpointReader::merge_metadata(const SafetensorsFile& file) {
  if (!file.metadata) return;
  std::optional<Metadata>& merged = checkpoint_.metadata;
  if (file.metadata->empty() && !merged) merged.emplace();
  const bool is_from_dcp = find_value(file.metadata, dcp_offsets_key) != nullptr;
  for (const auto& [key, value] : *file.metadata) {
    if (key == layouts_key || key == rank_key || key == original_set_key ||
        key == dcp_offsets_key || (is_from_dcp && key == "DCP_VERSION"))
      continue;
    const auto [first, is_new] = metadata_values_.try_emplace(key, value);
    if (is_new) (merged ? *merged : merged.emplace()).emplace_back(key, value);
    if (first->second != value) conflicting_keys_.insert(key);
  }
}

}  // namespace tutti::checkpoint
