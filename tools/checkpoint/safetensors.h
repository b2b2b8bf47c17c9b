// The header of a safetensors file. The file has the header's length as 8 little-endian bytes, the
// header as JSON, and then the tensors in row-major order, with no gaps.
#pragma once

#include <tutti/dsl/tensor/sizes.h>

#include <optional>
#include <utility>

namespace tutti::checkpoint {

inline constexpr std::string_view safetensors_suffix = ".safetensors";
inline constexpr int header_length_bytes = 8;
/// The safetensors package has the same limit.
inline constexpr std::int64_t max_header_bytes = 100'000'000;

/// The converter only copies elements, so it needs no more than their size.
struct ElementType {
  std::string name{};  ///< As in safetensors, or else as in PyTorch.
  int bits = 8;

  bool operator==(const ElementType&) const = default;
};

/// Returns the bytes of `elements`, which must be a whole number.
constexpr std::int64_t bytes_of(std::int64_t elements, int bits) {
  return elements / 8 * bits + elements % 8 * bits / 8;
}

/// The keys and values of `__metadata__`, in the order of the file.
using Metadata = std::vector<std::pair<std::string, std::string>>;

/// Returns null if there is no such key.
const std::string* find_value(const std::optional<Metadata>& metadata, std::string_view key);

/// Formats `metadata` as a JSON object.
std::string format_metadata(const Metadata& metadata);

struct HeaderEntry {
  std::string name{};
  ElementType type{};
  Sizes shape{};
  std::int64_t offset = 0;  ///< From the start of the file.

  std::int64_t bytes() const { return bytes_of(count_elements(shape), type.bits); }
  bool operator==(const HeaderEntry&) const = default;
};

struct SafetensorsHeader {
  std::optional<Metadata> metadata{};
  std::vector<HeaderEntry> entries{};
};

/// Returns the length of the JSON. `start` has the file's first 8 bytes, or all of a shorter file.
/// This function and the next throw a UsageError that names `path` if the file is damaged.
std::int64_t parse_header_length(std::string_view start, std::int64_t file_bytes,
                                 const std::string& path);
SafetensorsHeader parse_header(std::string_view json, std::int64_t file_bytes,
                               const std::string& path);

/// Returns the bytes that precede the data, and sets the offset of each entry. The tensors are
/// arranged, and the JSON is written, exactly as by the safetensors package.
std::string format_header(SafetensorsHeader& header, const std::string& path);

}  // namespace tutti::checkpoint
