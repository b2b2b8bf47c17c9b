// The output of a conversion, which appears whole or not at all.
#pragma once

#include <tutti/tools/checkpoint/checkpoint.h>
#include <tutti/tools/checkpoint/file_pool.h>

#include <filesystem>

namespace tutti::checkpoint {

/// Files are written to a temporary folder beside the output, and `commit` renames that folder, or
/// its only file. The destructor removes the temporary folder.
class StagedOutput {
 public:
  /// Creates nothing yet. Throws a UsageError if the output must not be replaced.
  StagedOutput(std::string path, bool is_folder);
  StagedOutput(const StagedOutput&) = delete;
  StagedOutput& operator=(const StagedOutput&) = delete;
  ~StagedOutput();

  /// Throws a UsageError if the output is the file or folder `input`, is in it, or contains it.
  void require_apart_from(const std::string& input) const;

  /// Returns the file's number in `files()`.
  int create(const std::string& name, std::int64_t bytes);

  /// Creates a safetensors file, with no data yet, for the shard that `rank` holds of each tensor.
  /// Appends that shard to the tensor.
  void create_safetensors(const std::string& name, std::optional<Metadata> metadata,
                          const std::vector<StoredTensor*>& tensors, int rank = 0);

  void write_text(const std::string& name, std::string_view text);

  FilePool& files() { return files_; }
  const std::filesystem::path& temporary_folder();
  void commit();

 private:
  std::string shown_path(const std::string& name) const;
  void require_replaceable() const;
  void replace_folder();

  std::string path_;
  bool is_folder_;
  std::filesystem::path target_;  // `path_` with symbolic links resolved
  std::filesystem::path temporary_;
  FilePool files_;
};

}  // namespace tutti::checkpoint
