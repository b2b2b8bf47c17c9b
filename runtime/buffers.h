// The buffers of a communicator's calls: typed views, and memory that peers can access.
// communicator.h includes this header.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/runtime/data_type.h>

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <span>
#include <type_traits>

namespace tutti {

class Allocator;

/// A non-owning, typed view of a buffer: a pointer, an element count and a data type. Pass `{}` for
/// a buffer that this rank does not have, such as the output of `reduce` on a non-root rank.
template <class Void>
struct Elements {
  Elements() = default;
  Elements(Void* first, std::int64_t elements, DataType element_type)
      : data(first), count(elements), type(element_type) {}

  /// Views a vector, an array or a span, and deduces the data type from its elements.
  template <class Numbers>
    requires requires(Numbers& numbers) { static_cast<Void*>(std::data(numbers)); }
  Elements(Numbers&& numbers)  // NOLINT(*-explicit-*, *-forward*)
      : Elements(std::data(numbers), std::ssize(numbers),
                 data_type_of<std::remove_cvref_t<decltype(*std::data(numbers))>>()) {}

  /// Converts an Output to an Input, so that one view can serve as both in an in-place call.
  operator Elements<const void>() const  // NOLINT(*-explicit-*)
    requires(!std::is_const_v<Void>)
  {
    return {data, count, type};
  }

  Void* data = nullptr;
  std::int64_t count = 0;  ///< In elements, not bytes.
  DataType type = DataType::f32;
};

using Input = Elements<const void>;
using Output = Elements<void>;

/// A reference-counted block of host or GPU memory, from `Communicator::allocate` or
/// `Communicator::register_memory`. Copies refer to the same bytes, and the last copy frees or
/// unregisters them. A Memory may outlive its communicator.
class TUTTI_API Memory {
 public:
  /// Allocates `size` bytes of host memory that belongs to no communicator.
  explicit Memory(std::size_t size);

  /// Returns the memory as a span of numbers. The host must not dereference a span of GPU memory.
  template <class Number>
  std::span<Number> as() const {
    return {reinterpret_cast<Number*>(address()), size_ / sizeof(Number)};
  }

  std::byte* address() const { return bytes_.get(); }
  std::size_t size() const { return size_; }  ///< In bytes.

  /// `write` copies host data into this memory at a byte offset, and `read` copies it out. On a
  /// GPU, both first synchronize the device. Both throw a UsageError if the range is out of bounds.
  void write(std::size_t offset, std::span<const std::byte> from) const;
  void read(std::size_t offset, std::span<std::byte> to) const;

 private:
  friend class Communicator;
  Memory(std::shared_ptr<Allocator> allocator, std::shared_ptr<std::byte> bytes, std::size_t size);

  std::byte* checked_address(std::size_t offset, std::size_t bytes) const;

  std::shared_ptr<Allocator> allocator_;
  std::shared_ptr<std::byte> bytes_;
  std::size_t size_;
};

}  // namespace tutti
