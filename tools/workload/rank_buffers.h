// Allocates one rank's buffers for a collective, and runs calls on them. The command, the
// benchmarks and the tests share this code.
#pragma once

#include <tutti/runtime/communicator.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tutti {

/// The data type, the reduction and the size of a call.
struct Workload {
  DataType type = DataType::f32;
  Op op = Op::sum;
  std::int64_t part_count = 0;  ///< Elements per part. In a reshard, the layouts give the counts.

  std::int64_t part_bytes() const { return part_count * size_of(type); }
};

/// One rank's input and output, in a single allocation from the communicator. For an in-place
/// collective, one buffer lies inside the other.
class RankBuffers {
 public:
  /// If `is_unregistered` is set, the memory comes from the heap instead of the communicator.
  RankBuffers(Communicator& communicator, const Collective& collective, const Workload& workload,
              bool is_unregistered = false);

  /// Returns the total size of all ranks' buffers.
  static double total_bytes(const Collective& collective, const Workload& workload);

  /// The size of a buffer, as a number of consecutive parts. A reshard's local tensor is a single
  /// part.
  struct Extent {
    int parts = 0;  ///< 0 if this rank does not have the buffer in the collective.
    std::int64_t part_count = 0;
    std::vector<std::int64_t> uneven_counts{};  ///< If not empty, replaces `part_count`.

    std::int64_t count_of(int part) const {
      return uneven_counts.empty() ? part_count : uneven_counts[part];
    }
    std::int64_t count() const;
  };

  const Extent& input() const { return input_; }
  const Extent& output() const { return output_; }

  /// Gives each part its own count, which must not exceed the workload's `part_count`. Only for
  /// buffers that are out of place.
  void resize_parts(std::vector<std::int64_t> input_counts,
                    std::vector<std::int64_t> output_counts);

  /// The offsets of these three functions are in bytes from the start of the buffer.
  void write_input(std::size_t offset, std::span<const std::byte> bytes) const;
  void write_output(std::size_t offset, std::span<const std::byte> bytes) const;
  void read_output(std::size_t offset, std::span<std::byte> bytes) const;

  Input input_elements() const {
    return {memory_.address() + input_offset_, input_.count(), workload_.type};
  }
  Output output_elements() const {
    return {memory_.address() + output_offset_, output_.count(), workload_.type};
  }

  /// Runs `plan` on the buffers. On a GPU, only queues the call.
  void run(const Plan& plan) const;

  /// Runs `collective` with the schedule that the communicator chooses. On a GPU, only queues the
  /// call.
  void call(const Collective& collective) const;
  CallOptions call_options(const Collective& collective) const {
    return {workload_.op, collective.config().root, collective.in_place()};
  }

 private:
  Memory allocate(bool is_unregistered) const;
  std::size_t in_place_offset(const Collective& collective, int chunk_offset) const;

  Communicator& communicator_;
  Workload workload_;
  Extent input_;
  Extent output_;
  std::size_t input_offset_;   // In bytes, within `memory_`.
  std::size_t output_offset_;  // In bytes, within `memory_`.
  Memory memory_;
};

}  // namespace tutti
