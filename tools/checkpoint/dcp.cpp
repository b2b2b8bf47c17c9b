#include <tutti/tools/checkpoint/checkpoint_reader.h>
#include <tutti/tools/checkpoint/dcp.h>
#include <tutti/tools/checkpoint/staged_output.h>

#include <fmt/core.h>

namespace tutti::checkpoint {
namespace {

void require_torch_type(const ChunkedTensor& tensor, const StoredChunk& chunk) {
  if (tensor.type.bits == 6)
    throw UsageError(fmt::format("tensor '{}' has the type {}, which PyTorch lacks", tensor.name,
                                 tensor.type.name));
  if (tensor.type.bits == 4 && chunk.shape.back() % 2 != 0)
    throw UsageError(fmt::format(
        "tensor '{}' has a shard of {}, but PyTorch stores {} in pairs along the last dimension",
        tensor.name, format_sizes(chunk.shape), tensor.type.name));
}

}  // namespace

bool is_dcp_folder(const std::string& path) {
  std::error_code error;
  const std::filesystem::path folder(path);
  if (!std::filesystem::is_directory(folder, error)) return false;
  bool has_metadata = false;
  bool has_safetensors = false;
  for (const std::string& name : list_folder(path)) {
    if (name.ends_with(".distcp")) return true;
    has_metadata |= name == dcp_metadata_name;
    has_safetensors |= name.ends_with(safetensors_suffix);
  }
  return has_metadata && !has_safetensors;
}

std::vector<std::string> read_dcp(CheckpointReader& reader, DcpCodec& codec,
                                  const std::function<void()>& poll) {
  DcpContents contents = codec.read(reader.input(), poll);
  for (const std::string& path : contents.files) reader.add_file(path);
  const std::string metadata_path = std::filesystem::path(reader.input()) / dcp_metadata_name;
  for (const ChunkedTensor& tensor : contents.tensors)
    reader.checkpoint().tensors.push_back(from_chunks(tensor, metadata_path, reader.layouts()));
  return std::move(contents.other_values);
}

DcpOutput::DcpOutput(std::vector<StoredTensor>& targets, LayoutCache& layouts) {
  std::map<int, int> file_of_rank;
  for (StoredTensor& target : targets) {
    ChunkedTensor tensor{target.name, target.type, target.layout.shape(), chunks_of(target.layout)};
    for (StoredChunk& chunk : tensor.chunks) {
      require_torch_type(tensor, chunk);
      const auto [file, is_new] = file_of_rank.try_emplace(chunk.rank, length(file_bytes_));
      if (is_new) {
        contents_.files.push_back(fmt::format("__{}_0.distcp", chunk.rank));
        file_bytes_.push_back(0);
      }
      chunk.file = file->second;
      std::int64_t& end = file_bytes_[chunk.file];
      chunk.offset = end + dcp_leading_bytes;
      end = chunk.offset + bytes_of(count_elements(chunk.shape), tensor.type.bits) +
            dcp_trailing_bytes(length(chunk.shape));
      constexpr int alignment = 64;  // As torch.save aligns its data.
      end = (end + alignment - 1) / alignment * alignment;
    }
    target = from_chunks(tensor, "", layouts);
    contents_.tensors.push_back(std::move(tensor));
  }
}

void DcpOutput::create_files(StagedOutput& output) {
  for (int file = 0; file < length(file_bytes_); ++file)
    output.create(contents_.files[file], file_bytes_[file]);
}

}  // namespace tutti::checkpoint
