// Helpers for tests that run collectives on floats in GPU memory.
#pragma once

#include <tutti/tests/runtime/launchers.h>

namespace tutti::test {

/// An array of `count` floats from Communicator::allocate, each initialized to `value`.
class GpuFloats {
 public:
  GpuFloats(Communicator& comm, int count, float value)
      : count_(count), memory_(comm.allocate(count * sizeof(float))) {
    fill(value);
  }

  void fill(float value) const {
    const std::vector<float> values(count_, value);
    memory_.write(0, std::as_bytes(std::span(values)));
  }

  Output all() const { return first(count_); }
  Output first(int count) const { return {memory_.address(), count, DataType::f32}; }

  /// Throws a ProgramError unless every element equals `value`.
  void require_all(float value, SourceLocation where = SourceLocation::current()) const {
    std::vector<float> found(count_);
    memory_.read(0, std::as_writable_bytes(std::span(found)));
    for (const float element : found)
      if (element != value) require(false, "an element is " + std::to_string(element), where);
  }

 private:
  int count_;
  Memory memory_;
};

/// Runs an allreduce of `count` ones with the algorithm that the communicator selects, and throws
/// if the sum is wrong.
inline void check_allreduce(Communicator& comm, int count = 100) {
  const GpuFloats data(comm, count, 1);
  comm.allreduce(data.all(), data.all());
  comm.synchronize();
  data.require_all(static_cast<float>(comm.ranks()));
}

}  // namespace tutti::test
