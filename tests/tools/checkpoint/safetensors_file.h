// Builds and takes apart safetensors files, with none of the converter's code.
#pragma once

#include <tutti/dsl/tensor/sizes.h>
#include <tutti/tests/tools/command.h>

#include <nlohmann/json.hpp>

#include <cstring>

namespace tutti::test {

struct NamedTensor {
  std::string name;
  std::string type;
  Sizes shape;
  std::string bytes;
};

inline std::string with_header(std::string json, const std::string& data) {
  json.resize((json.size() + 7) / 8 * 8, ' ');
  std::string length(8, '\0');
  const std::uint64_t size = json.size();
  std::memcpy(length.data(), &size, sizeof size);
  return length + json + data;
}

/// Stores the tensors in the given order. `metadata` is JSON, or empty for none.
inline std::string safetensors_file(const std::vector<NamedTensor>& tensors,
                                    const std::string& metadata = "") {
  nlohmann::ordered_json header = nlohmann::ordered_json::object();
  if (!metadata.empty()) header["__metadata__"] = nlohmann::ordered_json::parse(metadata);
  std::string data;
  for (const NamedTensor& tensor : tensors) {
    header[tensor.name] = {{"dtype", tensor.type},
                           {"shape", tensor.shape},
                           {"data_offsets", {data.size(), data.size() + tensor.bytes.size()}}};
    data += tensor.bytes;
  }
  return with_header(header.dump(), data);
}

inline nlohmann::json header_of(const std::string& file) {
  std::uint64_t size = 0;
  std::memcpy(&size, file.data(), sizeof size);
  return nlohmann::json::parse(file.substr(8, size));
}

inline NamedTensor tensor_in(const std::string& file, const std::string& name) {
  std::uint64_t size = 0;
  std::memcpy(&size, file.data(), sizeof size);
  const nlohmann::json entry = header_of(file).at(name);
  const Sizes offsets = entry.at("data_offsets");
  return {name, entry.at("dtype"), entry.at("shape"),
          file.substr(8 + size + offsets[0], offsets[1] - offsets[0])};
}

inline std::string rank_file(const std::string& folder, int rank) {
  const std::string digits = std::to_string(rank);
  return folder + "/rank-" + std::string(5 - digits.size(), '0') + digits + ".safetensors";
}

/// Runs `tutti reshard-checkpoint` with `arguments` as a shell reads them.
inline CommandResult reshard_checkpoint(const Shell& shell, const std::string& arguments) {
  return shell.script("tutti reshard-checkpoint " + arguments);
}

/// Returns what the command prints. It must succeed.
inline std::string converted(const Shell& shell, const std::string& arguments) {
  const CommandResult result = reshard_checkpoint(shell, arguments);
  REQUIRE_MESSAGE(result.status == 0, arguments, ": ", result.out);
  return result.out;
}

}  // namespace tutti::test
