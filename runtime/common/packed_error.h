// Serializes an exception, so that one rank's error can be rethrown on ranks in other processes.
#pragma once

#include <array>
#include <cstdint>
#include <exception>

namespace tutti {

/// An exception as a fixed-size, trivially copyable value. A PackedError keeps a tutti::Error's
/// type and its first diagnostic, whose text may be truncated, and whose notes lose their places.
/// Any other exception becomes an EnvironmentError. A PackedError whose bytes are all zero holds no
/// error.
class PackedError {
 public:
  PackedError() = default;
  explicit PackedError(const std::exception_ptr& error);

  /// Returns the exception, or null if there is none.
  std::exception_ptr unpack() const;

  void throw_if_error() const {
    if (type_ != Type::no_error) std::rethrow_exception(unpack());
  }

 private:
  enum class Type : std::uint8_t { no_error, program, usage, environment, internal };

  Type type_ = Type::no_error;
  std::array<char, 1003> text_{};  // The file, message, help and notes, each NUL-terminated.
  int line_ = 0;
};

/// Runs `work`, and returns the exception that it throws. The result is empty if `work` succeeds.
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
