// Builds .npy files for tests.
#pragma once

#include <tutti/tools/workload/npy.h>

#include <string>
#include <utility>
#include <vector>

namespace tutti::test {

/// Returns the contents of a .npy file that holds `numbers`. `type` must be 4 bytes wide.
inline std::string npy(const std::vector<int>& numbers, std::vector<std::int64_t> shape,
                       DataType type = DataType::i32) {
  const auto* bytes = reinterpret_cast<const char*>(numbers.data());
  const Tensor tensor{.type = type,
                      .shape = std::move(shape),
                      .bytes = {bytes, bytes + numbers.size() * sizeof(int)}};
  return npy_header(tensor) + tensor.bytes;
}

}  // namespace tutti::test
