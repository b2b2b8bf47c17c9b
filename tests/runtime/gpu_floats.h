#pragma once

#include <tutti/tests/runtime/launchers.h>

namespace tutti::test {

/// Equal floats in the communicator's memory.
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

/// An allreduce of the communicator's choice, which must be right.
inline void sum_ones(Communicator& comm, int count = 100) {
  const GpuFloats data(comm, count, 1);
  comm.allreduce(data.all(), data.all());
  comm.synchronize();
  data.require_all(static_cast<float>(comm.ranks()));
}

}  // namespace tutti::test
