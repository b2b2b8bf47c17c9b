// The data loops of the Simple kernel and the round kernel.
//
// The work of a level is cut into tiles. A tile is the data that one warp processes in one pass of
// a data loop. The warps of a block take the tiles round-robin, continuing from one operation to
// the next, so that small operations still keep every warp busy. One thread handles the same bytes
// of all operands of an operation, so a target may also be a source. Byte offsets within an
// iteration fit in 32 bits.
#pragma once

#include <tutti/runtime/cuda/device/block.h>
#include <tutti/runtime/cuda/device/reducer.h>

#include <algorithm>

namespace tutti::cuda {

/// If `has_reduce_loops` is false, only copies get a specialized vector loop, and reductions use
/// the generic loop.
template <BlockPolicy Block, bool has_reduce_loops>
class ReduceCopy {
 public:
  TUTTI_DEVICE ReduceCopy(Block& block, DataType type, Op op, bool accumulates_in_f32)
      : block_(block),
        type_(type),
        op_(op),
        accumulates_in_f32_(accumulates_in_f32 && rounds_to_short_float(type, op)),
        kind_(has_reduce_loops && (!accumulates_in_f32_ || op != Op::prod) ? reducer_kind(type, op)
                                                                           : ReducerKind::none),
        element_bytes_(size_of(type)) {}

  /// Runs the operations of one level. All threads of the block must call this, after
  /// `resolve_addresses`.
  TUTTI_DEVICE void run_level(const DeviceLevel& level, const BoxTables& boxes) const {
    const BlockSharedMem& shared = block_.shared();
    unsigned next_shared_tile = warp();
    TUTTI_NO_UNROLL
    for (int index = level.first_op; index < level.end_op; ++index) {
      const Operation op{shared.page.ops[index], shared.addresses[index], shared.ranges[index],
                         boxes};
      // A strided operation with wide rows is cut into windows of `window_bytes`. The warps take
      // the windows round-robin, and each warp processes its window row by row. Any other operation
      // takes one pass of the loop below, in which all warps share its tiles.
      const bool by_rows = op.desc.run_elements * element_bytes_ >= min_row_bytes;
      const auto end = static_cast<unsigned>(op.range.count) * element_bytes_;
      TUTTI_NO_UNROLL
      for (unsigned at = by_rows ? warp() * window_bytes : 0; at < end;) {
        const unsigned bytes = by_rows ? resolve_row(op, at, end) : end;
        at += bytes;
        if (at % window_bytes == 0) at += (warps() - 1) * window_bytes;
        Tiles tiles = by_rows ? Tiles{0, 1} : Tiles{next_shared_tile, warps()};
        run_piece(op, by_rows ? shared.row_addresses[warp()] : op.addresses, bytes,
                  by_rows || op.desc.run_elements == 0, tiles);
        if (!by_rows) next_shared_tile = tiles.next;
      }
    }
  }

 private:
  using Addresses = BlockSharedMem::Addresses;

  static constexpr unsigned warp_size = Block::warp_size;
  static constexpr int loads_in_flight = 8;
  static constexpr unsigned min_row_bytes = warp_size * sizeof(Vector);
  static constexpr unsigned window_bytes = 2 * loads_in_flight * min_row_bytes;

  struct Operation {
    const DeviceOp& desc;
    /// In a strided operation, the address of an input or output is the start of the whole local
    /// tensor. `strided_address` adds the offset of an element.
    const Addresses& addresses;
    const ElementRange& range;
    const BoxTables& boxes;
  };

  /// The index of this warp's next tile, and the distance between its tiles.
  struct Tiles {
    unsigned next;
    unsigned stride;
  };

  TUTTI_DEVICE unsigned lane() const { return block_.thread_idx() % warp_size; }
  TUTTI_DEVICE unsigned warp() const { return block_.thread_idx() / warp_size; }
  TUTTI_DEVICE unsigned warps() const { return block_.block_dim() / warp_size; }

  TUTTI_DEVICE std::byte* strided_address(const Operation& op, int operand,
                                          std::int64_t element) const {
    const DeviceOperand desc = op.desc.operands[operand];
    const std::int64_t offset = desc.is(DeviceSpace::slot)
                                    ? element - op.range.first
                                    : op.boxes.locate(desc.index, element).offset;
    return op.addresses[operand] + offset * element_bytes_;
  }

  /// Stores the address of byte `at` of each operand in this warp's `row_addresses`, so that the
  /// data loops need no division. All lanes must call it. Returns the number of bytes from `at` to
  /// the nearest of: the end of the row (`run_elements` contiguous elements), the next multiple of
  /// `window_bytes`, and `end`.
  TUTTI_DEVICE unsigned resolve_row(const Operation& op, unsigned at, unsigned end) const {
    const std::int64_t element = op.range.first + at / element_bytes_;
    block_.sync_warp();
    for (unsigned operand = lane(); operand < max_operands; operand += warp_size)
      block_.shared().row_addresses[warp()][operand] = strided_address(op, operand, element);
    block_.sync_warp();
    const std::int64_t in_run = op.desc.run_elements - element % op.desc.run_elements;
    const unsigned in_window = std::min(end - at, window_bytes - at % window_bytes);
    return static_cast<unsigned>(std::min<std::int64_t>(in_run * element_bytes_, in_window));
  }

  /// Runs the operation on `bytes` bytes. If the operands are contiguous and have the same
  /// misalignment modulo 16, `run_vectors` processes the whole vectors, and `run_generic` the
  /// bytes before and after them. Otherwise, or if the operation has no specialized loop,
  /// `run_generic` processes all the bytes.
  TUTTI_DEVICE void run_piece(const Operation& op, const Addresses& at, unsigned bytes,
                              bool is_contiguous, Tiles& tiles) const {
    unsigned misalignments = 0;
    TUTTI_UNROLL
    for (int operand = 1; operand < max_operands; ++operand)
      misalignments |= low_bits(at[operand]) ^ low_bits(at[0]);
    const int sources = op.desc.source_count;
    const int divisor = op_ == Op::avg ? op.desc.divisor : 1;
    const bool has_vector_loop =
        sources == 1 ? divisor == 1
                     : sources > 1 && kind_ != ReducerKind::none && is_exact_scale(type_, divisor);
    unsigned head = 0;
    unsigned vectors = 0;
    if (has_vector_loop && is_contiguous && misalignments % sizeof(Vector) == 0) {
      head = std::min<unsigned>(bytes, (0 - low_bits(at[0])) % sizeof(Vector));
      vectors = (bytes - head) / unsigned{sizeof(Vector)};
      dispatch_vectors({at, op.desc.target_count, head, vectors}, sources, divisor, tiles);
    }
    const auto tail = static_cast<unsigned>(head + vectors * sizeof(Vector));
    if (head > 0 || tail < bytes) run_generic(op, at, {head, tail, bytes}, is_contiguous, tiles);
  }

  struct AlignedPart {
    const Addresses& at;
    int targets;
    unsigned offset;
    unsigned vectors;
  };

  TUTTI_DEVICE void dispatch_vectors(const AlignedPart& part, int sources, int divisor,
                                     Tiles& tiles) const {
    if (sources == 1) return run_vectors<1>(Copier{}, part, tiles);
    if constexpr (has_reduce_loops) {
      const auto run = [&](auto reducer) {
        // clang-format off
        switch (sources) {
          case 2: return this->run_vectors<2>(reducer, part, tiles);
          case 3: return this->run_vectors<3>(reducer, part, tiles);
          case 4: return this->run_vectors<4>(reducer, part, tiles);
          case 5: return this->run_vectors<5>(reducer, part, tiles);
          case 6: return this->run_vectors<6>(reducer, part, tiles);
          case 7: return this->run_vectors<7>(reducer, part, tiles);
          default: return this->run_vectors<8>(reducer, part, tiles);
        }
        // clang-format on
      };
      with_reducer(kind_, without_hoisting(type_), without_hoisting(op_),
                   [&]<class Unscaled>(Unscaled unscaled) {
                     if constexpr (std::is_same_v<Unscaled, Reducer<Half, Op::sum>> ||
                                   std::is_same_v<Unscaled, Reducer<BFloat16, Op::sum>>)
                       if (without_hoisting(accumulates_in_f32_))
                         return run(in_f32(unscaled, divisor));
                     run(with_scale(unscaled, divisor));
                   });
    }
  }

  /// The vector loop, which moves nearly all data. All loads of a tile are issued before the first
  /// is used.
  template <int sources, class Reduce>
  TUTTI_DEVICE void run_vectors(Reduce reducer, const AlignedPart& part, Tiles& tiles) const {
    constexpr int unroll = loads_in_flight / sources;
    constexpr unsigned tile_vectors = warp_size * unroll;
    const unsigned end = (part.vectors + tile_vectors - 1) / tile_vectors;
    TUTTI_NO_UNROLL
    for (; tiles.next < end; tiles.next += tiles.stride) {
      const unsigned first = tiles.next * tile_vectors + lane();
      const auto vectors_of = [&](int operand) {
        return reinterpret_cast<Vector*>(part.at[operand] + part.offset) + first;
      };
      const auto exists = [&](int u) { return first + u * warp_size < part.vectors; };
      if (!exists(0)) continue;

      std::array<std::array<Vector, sources>, unroll> loaded;
      // Load the first source last. If it came first, ptxas would start reducing before all loads
      // were issued.
      TUTTI_UNROLL
      for (int source = sources - 1; source >= 0; --source) {
        const Vector* from = vectors_of(source);
        // Past the end, a thread loads its first vector again, so that no load is conditional.
        TUTTI_UNROLL
        for (int u = 0; u < unroll; ++u)
          loaded[u][source] = block_.load_vector(from[exists(u) ? u * warp_size : 0]);
      }
      std::array<Vector, unroll> results;
      TUTTI_UNROLL
      for (int u = 0; u < unroll; ++u)
        results[u] = reducer.template reduce<sources>(sources, [&](int i) { return loaded[u][i]; });
      TUTTI_NO_UNROLL
      for (int target = 0; target < part.targets; ++target) {
        Vector* to = vectors_of(max_sources + target);
        TUTTI_UNROLL
        for (int u = 0; u < unroll; ++u)
          if (exists(u)) block_.store_vector(to[u * warp_size], results[u]);
      }
    }
    tiles.next -= end;
  }

  /// The bytes that `run_generic` processes: the ranges [0, head) and [tail, end).
  struct GenericPart {
    unsigned head;
    unsigned tail;
    unsigned end;
  };

  /// The generic loop. Each thread processes up to 16 bytes that are contiguous in every operand.
  TUTTI_DEVICE void run_generic(const Operation& op, const Addresses& at, GenericPart part,
                                bool is_contiguous, Tiles& tiles) const {
    unsigned unit = sizeof(Vector);
    if (!is_contiguous) {
      unit |= static_cast<unsigned>(op.desc.run_elements | op.range.first) * element_bytes_;
      unit &= 0 - unit;
    }
    const unsigned tails = (part.end - part.tail + unit - 1) / unit;
    const unsigned units = tails + (part.head > 0 ? 1 : 0);
    const unsigned end = (units + warp_size - 1) / warp_size;
    TUTTI_NO_UNROLL
    for (; tiles.next < end; tiles.next += tiles.stride) {
      const unsigned index = tiles.next * warp_size + lane();
      if (index >= units) continue;
      const unsigned offset = index < tails ? part.tail + index * unit : 0;
      const unsigned bytes = index < tails ? std::min(part.end - offset, unit) : part.head;
      const auto address_of = [&](int operand) {
        if (is_contiguous) return at[operand] + offset;
        return strided_address(op, operand, op.range.first + offset / element_bytes_);
      };
      const Vector result = reduce_sources(
          op.desc, [&](int source) { return load_unaligned<Vector>(address_of(source), bytes); });
      TUTTI_NO_UNROLL
      for (int target = 0; target < op.desc.target_count; ++target)
        store_unaligned(address_of(max_sources + target), result, bytes);
    }
    tiles.next -= end;
  }

  /// Returns the result of an operation in the generic loop. `load(i)` must return source i.
  template <class Load>
  TUTTI_DEVICE Vector reduce_sources(const DeviceOp& op, Load load) const {
    const int sources = op.source_count;
    const DataType type = without_hoisting(type_);
    const Op reduction = without_hoisting(op_);
    if (needs_f32(type, reduction, without_hoisting(accumulates_in_f32_), sources, op.divisor))
      return reduce_halves_in_f32(op, load);
    // Load only a few sources at a time, because unaligned loads need many registers.
    std::array<Vector, 4> packs{};
    TUTTI_NO_UNROLL
    for (int next = 0, carried = 0; next < sources; carried = 1) {
      const int count = std::min<int>(packs.size(), carried + sources - next);
      TUTTI_UNROLL
      for (int i = 0; i < int{packs.size()}; ++i)
        if (i >= carried && i < count) packs[i] = load(next++);
      packs[0] = reduce_packs(type, reduction, packs, count);
    }
    return finalize(type, reduction, packs[0], sources, op.divisor);
  }

  /// Runs `reduce_in_f32` on each half of the sources' vectors in turn, and so loads them twice. A
  /// whole vector of 8-bit floats would need 16 accumulators, and the kernel would spill registers.
  template <class Load>
  TUTTI_DEVICE Vector reduce_halves_in_f32(const DeviceOp& op, Load load) const {
    using HalfVector = Pack<sizeof(Vector) / 2>;
    using Halves = std::array<HalfVector, 2>;
    Halves result{};
    TUTTI_NO_UNROLL
    for (int half = 0; half < 2; ++half) {
      int next = 0;
      const auto next_pack = [&] {
        const auto halves = std::bit_cast<Halves>(load(next++));
        return half == 0 ? HalfVector(halves[0]) : HalfVector(halves[1]);
      };
      // Shift the array, because an index that is not a constant would put it in local memory.
      result = {result[1], reduce_in_f32<HalfVector>(type_, op_, accumulates_in_f32_,
                                                     op.source_count, op.divisor, next_pack)};
    }
    return std::bit_cast<Vector>(result);
  }

  Block& block_;
  DataType type_;
  Op op_;
  bool accumulates_in_f32_;
  ReducerKind kind_;  // `none` if reductions use the generic loop.
  unsigned element_bytes_;
};

}  // namespace tutti::cuda
