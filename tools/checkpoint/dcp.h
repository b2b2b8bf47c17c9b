// PyTorch's distributed checkpoints (DCP). Each chunk is a zip from torch.save, in a byte range of
// a .distcp file, and the pickle .metadata lists the chunks. The data in a zip is not compressed,
// so it is copied like that of any other format. Python reads and writes everything else.
#pragma once

#include <tutti/tools/checkpoint/chunks.h>

namespace tutti::checkpoint {

class CheckpointReader;
class StagedOutput;

inline constexpr const char* dcp_metadata_name = ".metadata";

struct DcpContents {
  std::vector<std::string> files{};  ///< The paths that StoredChunk::file indexes.
  std::vector<ChunkedTensor> tensors{};
  std::vector<std::string> other_values{};  ///< The names of the values that are not tensors.
};

/// The space in an output file before and after the data of a chunk, for the rest of its zip.
inline constexpr int dcp_leading_bytes = 64;
constexpr int dcp_trailing_bytes(int dimensions) { return 1024 + 32 * dimensions; }

/// The part that the Python package implements, for one conversion.
class DcpCodec {
 public:
  virtual ~DcpCodec() = default;

  /// `poll` is called often, and may throw.
  virtual DcpContents read(const std::string& folder, const std::function<void()>& poll) = 0;

  /// Writes the zips around the data in `contents`, and then .metadata. After a `read`, also copies
  /// the values that are not tensors. Errors name `shown_folder`.
  virtual void finish(const std::string& folder, const std::string& shown_folder,
                      const DcpContents& contents, const std::function<void()>& poll) = 0;
};

/// Returns whether `path` is the folder of a DCP checkpoint.
bool is_dcp_folder(const std::string& path);

/// Returns the names of the values that are not tensors.
std::vector<std::string> read_dcp(CheckpointReader& reader, DcpCodec& codec,
                                  const std::function<void()>& poll);

/// Arranges the chunks of the tensors in a file for each rank. Each of `targets` gets the layout
/// and the shards of its chunks, so a replica that is not saved is no longer in the mesh.
class DcpOutput {
 public:
  DcpOutput(std::vector<StoredTensor>& targets, LayoutCache& layouts);

  /// Creates the files with no data yet. They must be the first files of `output`.
  void create_files(StagedOutput& output);
  const DcpContents& contents() const { return contents_; }

 private:
  DcpContents contents_;
  std::vector<std::int64_t> file_bytes_;
};

}  // namespace tutti::checkpoint
