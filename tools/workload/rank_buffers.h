#pragma once

#include <tutti/runtime/communicator.h>

#include <cstddef>
#include <cstdint>

namespace tutti {

/// What a call moves, whatever the schedule.
struct Workload {
  DataType type = DataType::f32;
  Op op = Op::sum;
  std::int64_t part_count = 0;  ///< A reshard has its own counts.

  std::int64_t part_bytes() const { return part_count * size_of(type); }
};

/// One rank's input and output in the communicator's memory, sized and placed for a collective.
class RankBuffers {
 public:
  /// `is_ordinary` takes the memory from the heap instead.
  RankBuffers(Communicator& communicator, const Collective& collective, const Workload& workload,
              bool is_ordinary = false);

  /// What all ranks' buffers take together.
  static double total_bytes(const Collective& collective, const Workload& workload);

  /// A buffer of equal parts. A reshard's local tensor is one.
  struct Extent {
    int parts = 0;  ///< None where the collective gives or asks this rank nothing.
    std::int64_t part_count = 0;

    std::int64_t count() const { return parts * part_count; }
  };

  const Extent& input() const { return input_; }
  const Extent& output() const { return output_; }

  void write_input(std::size_t offset, std::span<const std::byte> bytes) const;
  void write_output(std::size_t offset, std::span<const std::byte> bytes) const;
  void read_output(std::size_t offset, std::span<std::byte> bytes) const;

  Input input_elements() const {
    return {memory_.address() + input_at_, input_.count(), workload_.type};
  }
  Output output_elements() const {
    return {memory_.address() + output_at_, output_.count(), workload_.type};
  }

  /// These two only queue the call on a GPU.
  void run(const Plan& plan) const;

  /// Leaves the choice of a schedule to the communicator.
  void call(const Collective& collective) const;
  CallOptions call_options(const Collective& collective) const {
    return {workload_.op, collective.config().root, collective.in_place()};
  }

 private:
  Memory allocate(bool is_ordinary) const;
  std::size_t inner_start(const Collective& collective, int offset) const;

  Communicator& communicator_;
  Workload workload_;
  Extent input_;
  Extent output_;
  std::size_t input_at_;
  std::size_t output_at_;
  Memory memory_;
};

}  // namespace tutti
