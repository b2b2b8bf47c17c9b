// Turns the next bytes of a stream into strided copies, for the buffers of one run.
#pragma once

#include <tutti/runtime/common/strided_copy.h>
#include <tutti/runtime/transfer/streams.h>

#include <functional>

namespace tutti {

/// A rank's local tensor during a run. For padding, both members are null.
struct TensorBuffer {
  std::byte* data = nullptr;
  const std::int64_t* strides = nullptr;  ///< In elements.
};

/// Indexed like the tensors of the TransferSpec.
struct TransferBuffers {
  std::vector<TensorBuffer> sources{};
  std::vector<TensorBuffer> targets{};
  bool has_non_temporal_targets = false;  ///< See StridedCopy::is_non_temporal.
};

class StreamCursor {
 public:
  using CopySink = std::function<void(const StridedCopy&)>;

  /// All arguments must outlive the cursor.
  StreamCursor(const TransferTables& tables, const TransferStream& stream,
               const TransferBuffers& buffers)
      : tables_(&tables), stream_(&stream), buffers_(&buffers) {}

  /// Passes to `sink` the copies for the next `bytes` of the stream, which are at `message`. Unless
  /// it ends the stream, `bytes` must be a multiple of the size of every data type.
  void advance(std::int64_t bytes, std::byte* message, const CopySink& sink);

  void rewind() { section_ = instance_ = segment_ = done_elements_ = 0; }

 private:
  void next_segment();

  const TransferTables* tables_;
  const TransferStream* stream_;
  const TransferBuffers* buffers_;
  std::size_t section_ = 0;
  std::size_t instance_ = 0;
  std::size_t segment_ = 0;
  std::size_t done_elements_ = 0;  // Of the current segment.
};

}  // namespace tutti
