// Reads and writes NumPy's .npy files. bf16 uses the type code "V2", as ml_dtypes saves it. Both
// 8-bit floats use "V1", which is read as f8e4m3, because the file does not say which it holds.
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
  /// NumPy's code of a type that tutti lacks, such as "u2". `type` then has only the same size.
  std::string opaque_type{};

  std::int64_t count() const { return std::ssize(bytes) / size_of(type); }
  std::string type_name() const {
    return opaque_type.empty() ? std::string(name(type)) : "NumPy's " + opaque_type;
  }
};

/// Parses format versions 1 to 3, in either byte order, and in C or Fortran order. Throws a
/// UsageError that names `file` for anything else.
Tensor parse_npy(std::string contents, const std::string& file);

Tensor read_npy(const std::string& path);

/// Returns the bytes that precede the tensor's data in its file.
std::string npy_header(const Tensor& tensor);

}  // namespace tutti
