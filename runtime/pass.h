// Where each chunk's bytes are. Both interpreters include this.
//
// A call is a row of passes over the whole step list, each on a slice of every chunk. What is left
// of a part once it is divided into equal chunks is one more pass, padded, on the stage.
#pragma once

#include <tutti/runtime/element.h>
#include <tutti/runtime/tables.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace tutti {

/// Chunks in the workspace start at multiples of this, for the sake of vector loads.
inline constexpr std::int64_t chunk_alignment = 16;

constexpr std::int64_t round_up(std::int64_t bytes, std::int64_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

/// The slices of a row of chunks.
struct Range {
  std::byte* base = nullptr;
  std::int64_t stride = 0;
  std::int64_t gap = 0;  ///< After each part: its remainder.
  int chunks_per_part = 1;
  int first = 0;

  constexpr Range operator+(int chunks) const {
    return {base, stride, gap, chunks_per_part, first + chunks};
  }

  constexpr std::byte* operator[](int chunk) const {
    const int index = first + chunk;
    return base + index * stride + (gap == 0 ? 0 : index / chunks_per_part * gap);
  }
};

/// One rank's view of one pass.
class Pass {
 public:
  /// The first pass of a call.
  constexpr Pass(const Dimensions& dimensions, const RankEntry& rank, const Call& call,
                 std::byte* workspace)
      : dimensions_(dimensions),
        rank_(rank),
        call_(call),
        workspace_(workspace),
        chunk_bytes_(call.part_count / dimensions.chunks * size_of(call.type)),
        remainder_bytes_(call.part_count % dimensions.chunks * size_of(call.type)) {}

  constexpr bool exists() const {
    return offset_ < chunk_bytes_ || (offset_ == chunk_bytes_ && remainder_bytes_ > 0);
  }
  constexpr void advance() { offset_ += bytes(); }

  /// Of each chunk.
  constexpr std::int64_t bytes() const {
    return padded() ? size_of(call_.type)
                    : std::min(dimensions_.slice_bytes, chunk_bytes_ - offset_);
  }

  /// Chunks side by side, at `offset` in the workspace.
  constexpr Range workspace(std::int64_t offset) const {
    return {.base = workspace_ + offset, .stride = round_up(bytes(), chunk_alignment)};
  }

  constexpr Range operator[](Address address) const {
    if (address.buffer == BufferKind::scratch) return workspace(rank_.scratch_at) + address.offset;
    const bool is_input = address.buffer == BufferKind::input;
    const int index = (is_input ? rank_.input_start : rank_.output_start) + address.offset;
    if (staged()) return workspace(rank_.stage_at) + index;
    // In place, the larger of what the caller passes holds all that is touched.
    const bool in_input =
        dimensions_.in_place ? rank_.input_chunks >= rank_.output_chunks : is_input;
    return in_input ? callers(call_.input) + (index - rank_.input_start)
                    : callers(call_.output) + (index - rank_.output_start);
  }

  constexpr bool staged() const { return rank_.always_staged || padded(); }
  constexpr bool needs_finish() const {
    return staged() || rank_.needs_identity || call_.op == Op::avg;
  }

  /// Before the steps of a staged pass. Does every `step`-th chunk, from `first` on.
  template <class Mover>
  TUTTI_DEVICE void stage_input(const Mover& mover, int first, int step) const {
    const Range stage = (*this)[{BufferKind::input, 0}];
    for (int chunk = first; chunk < rank_.input_chunks; chunk += step)
      if (!is_padding(chunk)) mover.copy(stage[chunk], callers(call_.input)[chunk], bytes());
  }

  /// After the steps, likewise: takes the output off the stage, and does what no step does.
  /// `contributions` has the number for each output part, or `none` where that is unspecified.
  template <class Mover>
  TUTTI_DEVICE void finish(const Mover& mover, const int* contributions, int first,
                           int step) const {
    for (int chunk = first; chunk < rank_.output_chunks; chunk += step) {
      const int count = contributions[rank_.first_part + chunk / dimensions_.chunks];
      if (count == none || is_padding(chunk)) continue;
      std::byte* output = callers(call_.output)[chunk];
      const std::byte* result = (*this)[{BufferKind::output, 0}][chunk];
      if (count == 0)
        mover.fill_identity(output, bytes());
      else if (count > 1 && call_.op == Op::avg)
        mover.divide(output, result, count, bytes());
      else if (staged())
        mover.copy(output, result, bytes());
    }
  }

 private:
  constexpr bool padded() const { return offset_ >= chunk_bytes_; }

  constexpr bool is_padding(int chunk) const {
    return padded() && chunk % dimensions_.chunks * bytes() >= remainder_bytes_;
  }

  constexpr Range callers(std::byte* buffer) const {
    const int chunks = dimensions_.chunks;
    if (!padded()) return {buffer + offset_, chunk_bytes_, remainder_bytes_, chunks};
    return {buffer + chunks * chunk_bytes_, bytes(),
            chunks * (chunk_bytes_ - bytes()) + remainder_bytes_, chunks};
  }

  const Dimensions& dimensions_;
  const RankEntry& rank_;
  const Call& call_;
  std::byte* workspace_;
  std::int64_t chunk_bytes_;
  std::int64_t remainder_bytes_;
  std::int64_t offset_ = 0;  // into each chunk
};

}  // namespace tutti
