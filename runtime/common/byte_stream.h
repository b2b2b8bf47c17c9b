// Serializes plain data, for sending it to another rank that runs the same build of tutti.
//
// ByteWriter and ByteReader have the same call operator, so one function template can list a type's
// fields for both directions. They handle trivially copyable values, strings, and vectors. For any
// other type they call `visit_fields(stream, value)`, which is found by argument-dependent lookup.
#pragma once

#include <tutti/dsl/error.h>

#include <algorithm>
#include <cstddef>
#include <span>
#include <type_traits>
#include <vector>

namespace tutti {

using ByteString = std::vector<std::byte>;

template <class Stream>
class ByteStream {
 public:
  template <class... Values>
  void operator()(Values&... values) {
    (visit(values), ...);
  }

 private:
  friend Stream;
  ByteStream() = default;

  template <class T>
  void visit(T& value) {
    auto& stream = static_cast<Stream&>(*this);
    if constexpr (std::is_trivially_copyable_v<T>) {
      stream.copy(std::span(&value, 1));
    } else if constexpr (requires { value.size(); }) {
      std::size_t size = value.size();
      visit(size);
      if constexpr (Stream::is_reader) value.resize(size);
      if constexpr (std::is_trivially_copyable_v<typename T::value_type>)
        stream.copy(std::span(value));
      else
        for (auto& element : value) visit(element);
    } else {
      visit_fields(stream, const_cast<std::remove_const_t<T>&>(value));  // A writer only reads it.
    }
  }
};

class ByteWriter : public ByteStream<ByteWriter> {
 public:
  static constexpr bool is_reader = false;

  template <class T>
  void copy(std::span<T> values) {
    const std::span<const std::byte> source = std::as_bytes(values);
    bytes.insert(bytes.end(), source.begin(), source.end());
  }

  ByteString bytes;
};

class ByteReader : public ByteStream<ByteReader> {
 public:
  static constexpr bool is_reader = true;

  explicit ByteReader(std::span<const std::byte> bytes) : rest_(bytes) {}

  template <class T>
  void copy(std::span<T> values) {
    if (values.size_bytes() > rest_.size())
      throw InternalError("a message from a peer is too short");
    std::ranges::copy(rest_.first(values.size_bytes()), std::as_writable_bytes(values).begin());
    rest_ = rest_.subspan(values.size_bytes());
  }

 private:
  std::span<const std::byte> rest_;
};

}  // namespace tutti
