// Checks the local tensors that a rank passes to one run of a transfer, and binds them to the
// tensors of the specification.
#pragma once

#include <tutti/runtime/common/backend_context.h>
#include <tutti/runtime/transfer/stream_cursor.h>
#include <tutti/runtime/transfer_schedule.h>

namespace tutti {

class TensorBinder {
 public:
  /// `sources` and `targets` are what this rank has listed. `spec` must outlive the binder.
  TensorBinder(const TransferSpec& spec, int rank, std::span<const TensorDesc> sources,
               std::span<const TensorDesc> targets);

  /// Returns a text for each tensor that is not as planned. If there is none, `buffers()` then
  /// refers to the tensors.
  std::vector<std::string> bind(const BackendContext& context, std::span<const LocalTensor> sources,
                                std::span<const LocalTensor> targets);

  const TransferBuffers& buffers() const { return buffers_; }

 private:
  /// A tensor that this rank has listed.
  struct Slot {
    const TransferTensor* tensor = nullptr;
    TensorBuffer* buffer = nullptr;
    bool is_target = false;
    std::int64_t elements = 0;
    Sizes shape{};
    Sizes row_major_strides{};

    std::string describe() const;
  };

  /// The bytes from the first element of a tensor to its last.
  struct Extent {
    std::uintptr_t start = 0;
    std::uintptr_t stop = 0;
    const Slot* slot = nullptr;
  };

  void add_slots(const TransferSpec& spec, int rank, std::span<const TensorDesc> listed,
                 bool are_targets);

  /// Returns what is wrong with the tensor, or an empty string.
  std::string bind_tensor(const BackendContext& context, const Slot& slot,
                          const LocalTensor& tensor);
  void check_overlaps(std::vector<std::string>& errors);

  TransferBuffers buffers_;
  std::vector<Slot> slots_;  // The sources, and then the targets.
  std::size_t sources_;
  std::vector<Extent> extents_;
};

}  // namespace tutti
