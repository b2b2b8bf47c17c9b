// NumPy's .npy files. bf16 is the type "V2", as ml_dtypes saves it.
#pragma once

#include <tutti/runtime/data_type.h>

#include <cstdint>
#include <string>
#include <vector>

namespace tutti {

struct Tensor {
  DataType type = DataType::f32;
  std::vector<std::int64_t> shape{};
  std::string bytes{};  ///< In C order, and in this machine's byte order.

  std::int64_t count() const { return std::ssize(bytes) / size_of(type); }
};

/// Takes versions 1 to 3, either byte order, and C or Fortran order. Anything else is a UsageError
/// that names `file`.
Tensor parse_npy(std::string contents, const std::string& file);

Tensor read_npy(const std::string& path);

/// All that stands before the tensor's bytes in its file.
std::string npy_header(const Tensor& tensor);

}  // namespace tutti
