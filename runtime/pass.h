// Where each chunk's bytes are. Both interpreters include this.
//
// A call is a row of passes over the whole step list, each on a slice of every chunk. What is left
// of a part once it is divided into equal chunks is one more pass, padded, on the stage.
//
// In a reshard, a slice is the next bytes of a box. A chunk that has been used up moves none.
#pragma once

#include <tutti/runtime/common/element.h>
#include <tutti/runtime/tables.h>
#include <tutti/runtime/transfer.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace tutti {

/// Chunks in the workspace start at multiples of this, for the sake of vector loads.
inline constexpr std::int64_t chunk_alignment = 16;

constexpr std::int64_t round_up(std::int64_t bytes, std::int64_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

/// A division takes as long as a small step does, and most are by a power of two.
constexpr std::int64_t quotient(std::int64_t dividend, int divisor) {
#ifndef __CUDA_ARCH__
  if ((divisor & (divisor - 1)) == 0) return dividend >> __builtin_ctz(divisor);
#endif
  return dividend / divisor;
}

/// The slices of a row of chunks.
struct Range {
  std::byte* base = nullptr;
  std::int64_t stride = 0;
  std::int64_t gap = 0;  ///< After each part: its remainder.
  int chunks_per_part = 1;
  int first = 0;
  int first_box = none;  ///< If its chunks are boxes of the tensor at `base`.

  constexpr bool operator==(const Range&) const = default;

  constexpr Range operator+(int chunks) const {
    return {base, stride, gap, chunks_per_part, first + chunks, first_box};
  }

  constexpr std::byte* operator[](int chunk) const {
    const int index = first + chunk;
    return base + index * stride + (gap == 0 ? 0 : index / chunks_per_part * gap);
  }
};

/// What a step moves in one pass, in the terms of a Transfer.
struct Flow {
  Range from{};
  Range operand{};
  Range to{};
  Range also_to{};
  int count = 0;
  std::int64_t bytes = 0;  ///< Of each chunk.
};

/// One rank's view of one pass.
class Pass {
 public:
  /// The first pass of a call, or the one that starts so far into each chunk.
  constexpr Pass(const Dimensions& dimensions, const BoxTables& boxes, const RankEntry& rank,
                 const Call& call, std::byte* workspace, std::int64_t offset = 0)
      : dimensions_(dimensions),
        boxes_(boxes),
        rank_(rank),
        call_(call),
        workspace_(workspace),
        chunk_bytes_(quotient(call.part_count, dimensions.chunks) * size_of(call.type)),
        remainder_bytes_(call.part_count * size_of(call.type) - dimensions.chunks * chunk_bytes_),
        offset_(offset) {}

  constexpr bool exists() const {
    return offset_ < chunk_bytes_ || (offset_ == chunk_bytes_ && remainder_bytes_ > 0);
  }
  constexpr void advance(int passes = 1) {
    for (; passes > 0; --passes) offset_ += bytes();
  }
  constexpr std::int64_t offset() const { return offset_; }

  /// Of the largest chunk.
  constexpr std::int64_t bytes() const {
    return padded() ? size_of(call_.type)
                    : std::min(dimensions_.slice_bytes, chunk_bytes_ - offset_);
  }

  /// Of each chunk of that step.
  constexpr std::int64_t bytes(const Command& command) const {
    return has_boxes() ? bytes_of(command.elements) : bytes();
  }

  constexpr Range side_by_side(std::byte* first) const {
    return {.base = first, .stride = round_up(bytes(), chunk_alignment)};
  }
  constexpr Range workspace(std::int64_t offset) const { return side_by_side(workspace_ + offset); }

  constexpr Range operator[](Address address) const {
    if (address.buffer == BufferKind::scratch) return workspace(rank_.scratch_at) + address.offset;
    const bool is_input = address.buffer == BufferKind::input;
    const int index = (is_input ? rank_.input_start : rank_.output_start) + address.offset;
    if (staged()) return workspace(rank_.stage_at) + index;
    if (has_boxes())
      return {.base = is_input ? call_.input : call_.output,
              .first = index,
              .first_box = rank_.first_box};
    // In place, the larger of what the caller passes holds all that is touched.
    const bool in_input =
        dimensions_.in_place ? rank_.input_chunks >= rank_.output_chunks : is_input;
    return in_input ? callers(call_.input) + (index - rank_.input_start)
                    : callers(call_.output) + (index - rank_.output_start);
  }

  constexpr bool padded() const { return offset_ >= chunk_bytes_; }
  constexpr bool staged() const { return rank_.always_staged || padded(); }
  constexpr bool needs_finish() const {
    return staged() || rank_.needs_identity || call_.op == Op::avg;
  }

  /// Cuts `bytes` of each of `count` chunks into transfers. An absent range is `{}`.
  template <class Visit>
  TUTTI_DEVICE void for_each_transfer(const Range& from, const Range& operand, const Range& to,
                                      const Range& also_to, int count, std::int64_t bytes,
                                      Visit visit) const {
    // One call of `visit`, since a GPU inlines all of it.
    for (int chunk = 0; chunk < count; ++chunk)
      for (std::int64_t done = 0; done < bytes;) {
        const Transfer transfer =
            has_boxes()
                ? widest_transfer(locate(from, done), locate(operand, done), locate(to, done),
                                  locate(also_to, done), bytes - done)
                : Transfer{{from[chunk]}, {operand[chunk]}, {to[chunk]}, {also_to[chunk]}, bytes};
        visit(transfer);
        done += transfer.rows * transfer.width;
      }
  }

  /// For a step whose messages are copied, from `received` and into `sent`.
  constexpr Flow flow(const Command& command, const Range& received, const Range& sent) const {
    const StepType type = command.type;
    // Assignments, since a choice between references would put them all on a GPU's stack.
    Flow flow{.count = command.count, .bytes = bytes(command)};
    if (reads_src(type)) flow.from = (*this)[command.src];
    if (writes_dst(type)) flow.to = (*this)[command.dst];
    if (reduces(type)) flow.operand = flow.to;
    if (reduces(type) && receives(type)) flow.operand = flow.from;
    if (receives(type)) flow.from = received;
    if (sends(type) && writes_dst(type)) flow.also_to = sent;
    if (sends(type) && !writes_dst(type)) flow.to = sent;
    return flow;
  }

  template <class Visit>
  TUTTI_DEVICE void for_each_transfer(const Flow& flow, Visit visit) const {
    for_each_transfer(flow.from, flow.operand, flow.to, flow.also_to, flow.count, flow.bytes,
                      visit);
  }

  /// Before the steps of a staged pass. Does every `step`-th chunk, from `first` on.
  template <class Mover>
  TUTTI_DEVICE void stage_input(const Mover& mover, int first, int step) const {
    const Range stage = (*this)[{BufferKind::input, 0}];
    for (int chunk = first; chunk < rank_.input_chunks; chunk += step)
      if (!is_padding(chunk))
        mover.copy({.from = {callers(call_.input)[chunk]}, .to = {stage[chunk]}, .width = bytes()});
  }

  /// After the steps, likewise: takes the output off the stage, and does what no step does.
  /// `contributions` has the number for each output part, or `none` where that is unspecified.
  template <class Mover>
  TUTTI_DEVICE void finish(const Mover& mover, const int* contributions, int first,
                           int step) const {
    for (int chunk = first; chunk < rank_.output_chunks; chunk += step) {
      const int count = contributions[rank_.first_part + chunk / dimensions_.chunks];
      const bool divides = count > 1 && call_.op == Op::avg;
      if (count == none || is_padding(chunk) || (count > 0 && !divides && !staged())) continue;
      const Range result = (*this)[{BufferKind::output, chunk}];
      const Range output = staged() ? callers(call_.output) + chunk : result;
      const auto settle = [&](const Transfer& transfer) {
        if (count == 0) return mover.fill_identity(transfer);
        divides ? mover.divide(transfer, count) : mover.copy(transfer);
      };
      for_each_transfer(result, {}, output, {}, 1,
                        has_boxes() ? bytes_of(box_of(result).elements) : bytes(), settle);
    }
  }

  /// A place in a chunk, and how its bytes go on from there.
  struct Spot {
    std::byte* address = nullptr;
    std::int64_t left = INT64_MAX;  // in this row
    std::int64_t rows = 1;          // that are `left` wide and `pitch` apart
    std::int64_t pitch = 0;

    /// Lowers `most` to the rows of that width that it has.
    constexpr Rows take(std::int64_t width, std::int64_t& most) const {
      most = std::min(most, left == width ? rows : left / width);
      return {address, left == width || address == nullptr ? pitch : width};
    }
  };

  /// So far into the slice of the first chunk.
  constexpr Spot locate(const Range& range, std::int64_t done) const {
    if (range.base == nullptr) return {};
    if (range.first_box == none) return {.address = range[0] + done};
    const BoxEntry& box = box_of(range);
    const int size = size_of(call_.type);
    const std::int64_t element = box.first + (offset_ + done) / size;
    const std::int64_t column = element % box.width;
    Spot spot{.address = range.base + (box.offset + column) * size,
              .left = (box.width - column) * size};
    std::int64_t row = element / box.width;
    for (int number = box.first_axis; number < box.end_axis; ++number) {
      const Axis axis = boxes_.axes[number];
      if (number == box.first_axis && column == 0) {
        spot.rows = axis.count - row % axis.count;
        spot.pitch = axis.stride * size;
      }
      spot.address += row % axis.count * axis.stride * size;
      row /= axis.count;
    }
    return spot;
  }

 private:
  constexpr bool has_boxes() const { return boxes_.chunks != nullptr; }

  constexpr const BoxEntry& box_of(const Range& range) const {
    return boxes_.chunks[range.first_box + range.first];
  }

  constexpr std::int64_t bytes_of(std::int64_t elements) const {
    return std::clamp<std::int64_t>(elements * size_of(call_.type) - offset_, 0, bytes());
  }

  /// The most rows that are evenly spaced in every range.
  static constexpr Transfer widest_transfer(const Spot& from, const Spot& operand, const Spot& to,
                                            const Spot& also_to, std::int64_t rest) {
    const std::int64_t width = std::min({rest, from.left, operand.left, to.left, also_to.left});
    std::int64_t rows = rest / width;
    return {from.take(width, rows),
            operand.take(width, rows),
            to.take(width, rows),
            also_to.take(width, rows),
            width,
            rows};
  }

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
  BoxTables boxes_;
  const RankEntry& rank_;
  const Call& call_;
  std::byte* workspace_;
  std::int64_t chunk_bytes_;
  std::int64_t remainder_bytes_;
  std::int64_t offset_;  // into each chunk
};

}  // namespace tutti
