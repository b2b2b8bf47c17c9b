#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/json_document.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/checkpoint/messages.h>
#include <tutti/tools/checkpoint/safetensors.h>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <tuple>

namespace tutti::checkpoint {
namespace {

constexpr std::string_view metadata_key = "__metadata__";

using NamedWidth = std::pair<std::string_view, int>;

/// The types and their bits, in the order in which the safetensors package stores them.
constexpr std::array<NamedWidth, 22> safetensors_types{
    {{"U64", 64},    {"I64", 64},        {"F64", 64},        {"C64", 64},    {"F32", 32},
     {"U32", 32},    {"I32", 32},        {"BF16", 16},       {"F16", 16},    {"U16", 16},
     {"I16", 16},    {"F8_E5M2FNUZ", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E8M0", 8}, {"F8_E4M3", 8},
     {"F8_E5M2", 8}, {"I8", 8},          {"U8", 8},          {"F6_E3M2", 6}, {"F6_E2M3", 6},
     {"F4", 4},      {"BOOL", 8}}};

std::size_t type_position(std::string_view name) {
  return std::ranges::find(safetensors_types, name, &NamedWidth::first) - safetensors_types.begin();
}

/// JsonDocument holds a number as a double, which is exact up to this limit.
std::int64_t read_exact_size(const JsonDocument::Node& node) {
  const std::int64_t size = node.saturated_size();
  if (size >= std::int64_t{1} << 53) node.fail("is past the limit of 2^53");
  return size;
}

/// The offset of the result counts from the end of the header.
HeaderEntry read_header_entry(const JsonDocument::Node& node) {
  const JsonDocument::Node type = node.at("dtype");
  const std::size_t position = type_position(type.text());
  if (position == safetensors_types.size())
    type.fail(fmt::format("is the unknown type '{:.40}'", type.text()));
  HeaderEntry entry{.name = std::string(node.key()),
                    .type = {type.text(), safetensors_types[position].second}};

  const std::vector<JsonDocument::Node> sizes = node.at("shape").elements();
  if (sizes.size() > limits::dimensions)
    node.fail(fmt::format("has more than {} dimensions", limits::dimensions));
  double bits = entry.type.bits;  // As if each size were at least 1.
  for (const JsonDocument::Node& size : sizes) {
    entry.shape.push_back(read_exact_size(size));
    bits *= static_cast<double>(std::max<std::int64_t>(entry.shape.back(), 1));
  }
  const auto describe = [&] { return format_sizes(entry.shape) + " of " + entry.type.name; };
  if (bits >= 0x1p56) node.fail(fmt::format("is {}, which is too large", describe()));
  if (count_elements(entry.shape) * entry.type.bits % 8 != 0)
    node.fail(fmt::format("is {}, which is not a whole number of bytes", describe()));

  const std::vector<JsonDocument::Node> offsets = node.at("data_offsets").elements();
  if (offsets.size() != 2) node.at("data_offsets").fail("must have two numbers");
  entry.offset = read_exact_size(offsets[0]);
  if (const std::int64_t end = read_exact_size(offsets[1]); end - entry.offset != entry.bytes())
    node.fail(fmt::format("is {}, which takes {}, but its offsets are {} and {}", describe(),
                          pluralize(entry.bytes(), "byte"), entry.offset, end));
  return entry;
}

SafetensorsHeader read_header_json(std::string_view json) {
  if (!json.starts_with('{')) throw UsageError("it does not start with '{'");
  const JsonDocument document(json, "");
  if (json.find('\0') != std::string_view::npos ||
      (json.find('/') != std::string_view::npos && !is_strict_json(json)))
    throw UsageError("it has a comment or a zero byte, which JSON does not allow");
  SafetensorsHeader header;
  for (const JsonDocument::Node& member : document.root().members()) {
    if (member.key() != metadata_key) {
      header.entries.push_back(read_header_entry(member));
      continue;
    }
    Metadata& metadata = header.metadata.emplace();
    for (const JsonDocument::Node& value : member.members())
      metadata.emplace_back(value.key(), value.text());
  }
  return header;
}

/// Sorts the entries by offset. Returns the end of their data, which must have no gap or overlap.
std::int64_t require_contiguous_data(std::vector<HeaderEntry>& entries) {
  std::ranges::sort(entries, {}, [](const HeaderEntry& entry) {
    return std::tuple<std::int64_t, std::int64_t, const std::string&>(entry.offset, entry.bytes(),
                                                                      entry.name);
  });
  std::int64_t end = 0;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const HeaderEntry& entry = entries[i];
    if (entry.offset > end)
      throw UsageError(fmt::format("'{}' starts at offset {}, after a gap of {}", entry.name,
                                   entry.offset, pluralize(entry.offset - end, "byte")));
    if (entry.offset < end)
      throw UsageError(fmt::format("'{}' starts at offset {}, and overlaps '{}', which ends at {}",
                                   entry.name, entry.offset, entries[i - 1].name, end));
    end += entry.bytes();
  }
  return end;
}

}  // namespace

const std::string* find_value(const std::optional<Metadata>& metadata, std::string_view key) {
  if (!metadata) return nullptr;
  const auto found = std::ranges::find(*metadata, key, &Metadata::value_type::first);
  return found == metadata->end() ? nullptr : &found->second;
}

std::string format_metadata(const Metadata& metadata) {
  std::vector<std::string> members;
  for (const auto& [key, value] : metadata)
    members.push_back(to_json_string(key) + ":" + to_json_string(value));
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

std::int64_t parse_header_length(std::string_view start, std::int64_t file_bytes,
                                 const std::string& path) {
  if (start.size() < header_length_bytes)
    fail(path, fmt::format("the file has {}, which is too short for safetensors",
                           pluralize(file_bytes, "byte")));
  std::uint64_t length = 0;
  for (int i = header_length_bytes - 1; i >= 0; --i)
    length = length << 8 | static_cast<unsigned char>(start[i]);
  if (length > max_header_bytes)
    fail(
        path,
        fmt::format("this is not a safetensors file: its header would have {} bytes, and the "
                    "limit is {}",
                    length, max_header_bytes),
        start.starts_with("version ") ? "it looks like a Git LFS pointer: run `git lfs pull`" : "");
  if (std::cmp_greater(length + header_length_bytes, file_bytes))
    fail(path, fmt::format("the file is truncated: it has {} bytes, but its header alone has {}",
                           file_bytes, length + header_length_bytes));
  return static_cast<std::int64_t>(length);
}

SafetensorsHeader parse_header(std::string_view json, std::int64_t file_bytes,
                               const std::string& path) {
  const std::int64_t data_start = header_length_bytes + std::ssize(json);
  SafetensorsHeader header;
  std::int64_t end = data_start;
  try {
    header = read_header_json(json);
    end += require_contiguous_data(header.entries);
  } catch (const UsageError& error) {
    fail(path, "the header is damaged: " + error.diagnostics()[0].message);
  }
  if (end > file_bytes)
    fail(path, fmt::format("the file is truncated: it has {} bytes, but its header describes {}",
                           file_bytes, end));
  if (end < file_bytes)
    fail(path,
         fmt::format("the file has {} after its last tensor", pluralize(file_bytes - end, "byte")));
  for (HeaderEntry& entry : header.entries) entry.offset += data_start;
  return header;
}

std::string format_header(SafetensorsHeader& header, const std::string& path) {
  std::vector<std::tuple<std::size_t, std::string_view, HeaderEntry*>> order;
  for (HeaderEntry& entry : header.entries) {
    const std::size_t position = type_position(entry.type.name);
    if (position == safetensors_types.size())
      fail(path, fmt::format("'{}' has the type {}, which safetensors cannot store", entry.name,
                             entry.type.name));
    if (entry.name == metadata_key)
      fail(path, fmt::format("safetensors cannot store a tensor named '{}'", entry.name));
    order.emplace_back(position, entry.name, &entry);
  }
  std::ranges::sort(order);

  std::vector<std::string> members;
  if (header.metadata)
    members.push_back(fmt::format(R"("{}":{})", metadata_key, format_metadata(*header.metadata)));
  std::int64_t end = 0;
  for (const auto& [position, name, entry] : order) {
    entry->offset = std::exchange(end, end + entry->bytes());
    members.push_back(fmt::format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                                  to_json_string(entry->name), entry->type.name,
                                  fmt::join(entry->shape, ","), entry->offset, end));
  }
  std::string json = fmt::format("{{{}}}", fmt::join(members, ","));
  json.resize((json.size() + 7) / 8 * 8, ' ');
  if (json.size() > max_header_bytes)
    fail(path, fmt::format("the header would have {} bytes, and the limit of safetensors is {}",
                           json.size(), max_header_bytes));

  std::string start;
  for (int i = 0; i < header_length_bytes; ++i) start += static_cast<char>(json.size() >> 8 * i);
  for (HeaderEntry& entry : header.entries) entry.offset += header_length_bytes + std::ssize(json);
  return start + json;
}

}  // namespace tutti::checkpoint
