// Python's arrays, by DLPack, as a communicator's buffers. Nothing is copied.
#pragma once

#include <tutti/runtime/communicator.h>

#include <nanobind/ndarray.h>

namespace tutti::python {

/// What a call does with the elements, and so how much it must know of their type.
enum class Use : std::uint8_t {
  numbers,   ///< It may compute.
  elements,  ///< It moves them one by one, so any type of a known width will do.
  bytes,     ///< It moves whole parts, so any type will.
};

/// A call's input and output, either of which may be None. It holds them for as long as it lives.
class Arrays {
 public:
  /// Throws a UsageError for what the back end cannot work on.
  Arrays(nanobind::handle input, nanobind::handle output, Use use, Backend backend);

  const Input& input() const { return input_; }
  const Output& output() const { return output_; }

 private:
  std::array<nanobind::ndarray<nanobind::ro>, 2> held_;
  Input input_;
  Output output_;
};

/// For a new array on the host, whose first page faults would take longer than filling it.
void prefer_huge_pages(const nanobind::ndarray<nanobind::device::cpu>& array);

}  // namespace tutti::python
