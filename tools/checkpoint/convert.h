// Converts a checkpoint to another mesh or format. docs/checkpoints.md is the user's guide.
#pragma once

#include <tutti/runtime/transfer_schedule.h>
#include <tutti/tools/checkpoint/dcp.h>
#include <tutti/tools/checkpoint/rules.h>

#include <array>

namespace tutti::checkpoint {

enum class OutputFormat : std::uint8_t {
  ranks,    ///< A folder with a safetensors file for each rank.
  file,     ///< One safetensors file.
  indexed,  ///< A folder of safetensors files with an index.
  dcp,      ///< One of PyTorch's distributed checkpoints.
};

inline constexpr std::array<std::string_view, 4> output_format_names{"ranks", "file", "indexed",
                                                                     "dcp"};

struct ConversionOptions {
  std::string input{};
  std::optional<std::string> output{};  ///< Only a dry run may have none.
  /// The default is `ranks` with a target mesh, `file` for an output named *.safetensors, and
  /// otherwise `indexed`.
  std::optional<OutputFormat> format{};
  std::optional<Sharding> source{};  ///< For rank files that record no layouts.
  std::optional<Sharding> target{};
  std::optional<std::int64_t> max_shard_bytes{};
  bool compares_replicas = true;
  bool is_dry_run = false;
  ProgressCallback progress = [](std::int64_t, std::int64_t) {};
  DcpCodec* dcp = nullptr;  ///< Required if `needs_dcp_codec` is true.
};

struct ConversionResult {
  OutputFormat format = OutputFormat::ranks;
  int tensors = 0;
  std::int64_t tensor_bytes = 0;  ///< The whole tensors, each counted once.
  std::int64_t output_bytes = 0;  ///< All shards of the output, with their replicas.
  /// What each rank would move, if it held its own part of the input and of the output.
  std::vector<TransferTraffic> traffic{};
  std::vector<Diagnostic> warnings{};
};

bool needs_dcp_codec(const ConversionOptions& options);

/// If this throws, the input and any earlier output are unchanged. Errors and warnings have no
/// control characters.
ConversionResult convert_checkpoint(const ConversionOptions& options);

}  // namespace tutti::checkpoint
