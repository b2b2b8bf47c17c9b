// Imports Python arrays through DLPack as a communicator's buffers. Nothing is copied.
#pragma once

#include <tutti/runtime/communicator.h>

#include <nanobind/ndarray.h>

namespace tutti::python {

/// How a call uses the elements, which determines the dtypes that it accepts.
enum class ElementUse : std::uint8_t {
  numbers,   ///< The call may reduce, so the dtype must be one of tutti's.
  elements,  ///< The call moves single elements, so an opaque type works too.
  bytes,     ///< The call moves whole parts, so any dtype works.
};

/// A call's input and output, either of which may be None. Keeps both arrays alive.
class Arrays {
 public:
  /// Throws a UsageError for an array that the backend cannot use without a copy.
  Arrays(nanobind::handle input, nanobind::handle output, ElementUse use, Backend backend);

  const Input& input() const { return input_; }
  const Output& output() const { return output_; }

 private:
  std::array<nanobind::ndarray<nanobind::ro>, 2> held_;
  Input input_;
  Output output_;
};

/// Asks Linux to back a new host array with huge pages. With small pages, the page faults of the
/// first writes would take longer than the writes themselves.
void prefer_huge_pages(const nanobind::ndarray<nanobind::device::cpu>& array);

}  // namespace tutti::python
