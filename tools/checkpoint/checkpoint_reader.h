// The state that the readers of all formats fill in, and what they do for each file.
#pragma once

#include <tutti/tools/checkpoint/checkpoint.h>
#include <tutti/tools/checkpoint/file_pool.h>

#include <set>

namespace tutti::checkpoint {

/// The keys of `__metadata__` that describe a file's shards. They are not the user's metadata.
inline constexpr std::string_view layouts_key = "tutti.layouts";
inline constexpr std::string_view rank_key = "tutti.rank";
inline constexpr std::string_view original_set_key = "tutti.original_set";
inline constexpr std::string_view dcp_offsets_key = "DCP_SHARDING_INFO";

struct SafetensorsFile : SafetensorsHeader {
  std::string path;
  int number = 0;  ///< In the FilePool.
};

class CheckpointReader {
 public:
  /// `input` is the path that the user gave.
  CheckpointReader(std::string input, ProgressCallback progress)
      : input_(std::move(input)), progress_(std::move(progress)) {}

  const std::string& input() const { return input_; }
  Checkpoint& checkpoint() { return checkpoint_; }
  LayoutCache& layouts() { return layouts_; }
  FilePool& files() { return files_; }
  const std::vector<std::string>& paths() const { return paths_; }

  /// Returns the file's number in `files()`.
  int add_file(const std::string& path);

  /// Reads a header, and adds the user's metadata to the checkpoint. If files give a key different
  /// values, the first is kept.
  SafetensorsFile open(const std::string& path);

  /// Adds a tensor that `file` has whole.
  void add_whole_tensor(const SafetensorsFile& file, const HeaderEntry& entry);

  /// Sorts the tensors, and warns about metadata that was not kept.
  void finish();

 private:
  void merge_metadata(const SafetensorsFile& file);

  std::string input_;
  ProgressCallback progress_;
  Checkpoint checkpoint_;
  LayoutCache layouts_;
  FilePool files_;
  std::vector<std::string> paths_;
  std::map<std::string, std::string> metadata_values_;
  std::set<std::string> conflicting_keys_;
};

}  // namespace tutti::checkpoint
