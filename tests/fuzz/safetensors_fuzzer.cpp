// Fuzzes the reader of safetensors headers. Every input must either be rejected with a UsageError,
// or give tensors that lie inside the file, and that are unchanged after they are written and read
// back.
#include <tutti/dsl/error.h>
#include <tutti/tools/checkpoint/safetensors.h>

#include <algorithm>
#include <cstdlib>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace tutti::checkpoint;
  const auto parse = [](std::string_view start, std::int64_t file_bytes) {
    const std::int64_t length = parse_header_length(start, file_bytes, "fuzz.safetensors");
    return parse_header(start.substr(header_length_bytes, length), file_bytes, "fuzz.safetensors");
  };
  SafetensorsHeader header;
  try {
    header = parse({data, size}, static_cast<std::int64_t>(size));
  } catch (const tutti::UsageError&) {
    return 0;
  }
  std::int64_t data_bytes = 0;
  for (const HeaderEntry& entry : header.entries) {
    if (std::cmp_greater(entry.offset + entry.bytes(), size)) std::abort();
    data_bytes += entry.bytes();
  }
  const std::string start = format_header(header, "again.safetensors");
  const SafetensorsHeader again = parse(start, std::ssize(start) + data_bytes);
  if (again.metadata != header.metadata ||
      !std::ranges::is_permutation(again.entries, header.entries))
    std::abort();
  return 0;
}
