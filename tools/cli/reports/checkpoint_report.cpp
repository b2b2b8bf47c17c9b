#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/reports/checkpoint_report.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace tutti::cli {

std::string summarize_conversion(const checkpoint::ConversionResult& result) {
  constexpr std::array formats{"a file for each rank", "one file", "an indexed set",
                               "a PyTorch distributed checkpoint"};
  const std::string replicas = result.output_bytes == result.tensor_bytes
                                   ? ""
                                   : fmt::format(" ({} with replicas)", result.output_bytes);
  return fmt::format("{} of {}{}, as {}", pluralize(result.tensors, "tensor"),
                     pluralize(result.tensor_bytes, "byte"), replicas,
                     formats[static_cast<int>(result.format)]);
}

std::string describe_conversion(const checkpoint::ConversionResult& result) {
  constexpr const char* row = "{:>5}{:>16}{:>16}{:>16}\n";
  std::string text = fmt::format(row, "Rank", "Sends", "Receives", "Keeps");
  for (int rank = 0; rank < length(result.traffic); ++rank) {
    const TransferTraffic& traffic = result.traffic[rank];
    text += fmt::format(row, rank, traffic.sent_bytes, traffic.received_bytes, traffic.local_bytes);
  }
  return text + summarize_conversion(result) + "\n";
}

Json to_json(const checkpoint::ConversionResult& result) {
  Json ranks = Json::array();
  for (const TransferTraffic& traffic : result.traffic)
    ranks.push_back({{"sent_bytes", traffic.sent_bytes},
                     {"received_bytes", traffic.received_bytes},
                     {"local_bytes", traffic.local_bytes}});
  Json warnings = Json::array();
  for (const Diagnostic& warning : result.warnings) warnings.push_back(to_string(warning));
  return {{"format", checkpoint::output_format_names[static_cast<int>(result.format)]},
          {"tensors", result.tensors},
          {"tensor_bytes", result.tensor_bytes},
          {"output_bytes", result.output_bytes},
          {"ranks", ranks},
          {"warnings", warnings}};
}

}  // namespace tutti::cli
