#pragma once

#include <array>
#include <cstdint>
#include <exception>

namespace tutti {

/// An error as plain bytes, for another process. It keeps the type and the first diagnostic, whose
/// end may be cut off.
class PackedError {
 public:
  PackedError() = default;
  explicit PackedError(const std::exception_ptr& error);

  /// Null if it holds none.
  std::exception_ptr unpack() const;

  /// Throws it, if it holds one.
  void raise() const {
    if (type_ != Type::nothing) std::rethrow_exception(unpack());
  }

 private:
  enum class Type : std::uint8_t { nothing, program, usage, environment, internal };

  Type type_ = Type::nothing;
  std::array<char, 1003> text_{};  // the file, the message and the help, each with a final 0
  int line_ = 0;
};

/// What `work` throws.
template <class Work>
PackedError capture_error(Work work) {
  try {
    work();
    return {};
  } catch (...) {
    return PackedError(std::current_exception());
  }
}

}  // namespace tutti
