// The kernels' loops over data. All lanes of a block call each of them together.
#pragma once

#include <tutti/runtime/cuda/pack.h>
#include <tutti/runtime/transfer.h>

#include <algorithm>

namespace tutti::cuda {

/// Nothing here is `__restrict__`: operands may be the same, and other blocks write them between
/// steps. A transfer is at most one slice, whose size fits 32 bits.
class Mover {
 public:
  TUTTI_DEVICE Mover(int lane, int lanes, DataType type, Op op)
      : lane_(lane), lanes_(lanes), type_(type), op_(op) {}

  TUTTI_DEVICE void move(Transfer transfer) const {
    if (!transfer.operand.exist() && transfer.from.first == transfer.to.first) {
      transfer.to = transfer.also_to;
      transfer.also_to = {};
    }
    if (!transfer.to.exist()) return;
    map(transfer, [&](const Pack& value, const Pack& operand) {
      return transfer.operand.exist() ? combine(type_, op_, value, operand) : value;
    });
  }

  /// These know no operand, and no second destination.
  TUTTI_DEVICE void copy(const Transfer& transfer) const {
    map({.from = transfer.from, .to = transfer.to, .width = transfer.width, .rows = transfer.rows},
        [](const Pack& value, const Pack&) { return value; });
  }

  TUTTI_DEVICE void fill_identity(const Transfer& transfer) const {
    const Pack pack = with_element(
        type_, [&]<class T>(T) { return zip<T>({}, {}, [&](T, T) { return identity<T>(op_); }); });
    for_each_scrap(transfer, 0, 0, [&](unsigned row, unsigned at, unsigned bytes) {
      store(transfer.to[row] + at, pack, bytes);
    });
  }

  TUTTI_DEVICE void divide(const Transfer& transfer, int count) const {
    for_each_scrap(transfer, 0, 0, [&](unsigned row, unsigned at, unsigned bytes) {
      const Pack sums = load(transfer.from[row] + at, bytes);
      store(transfer.to[row] + at, quotients(sums, count), bytes);
    });
  }

 private:
  /// Loads that each lane has in flight, from each source.
  static constexpr int unroll = 4;

  TUTTI_DEVICE Pack quotients(const Pack& sums, int count) const {
    return with_element(type_, [&]<class T>(T) {
      return zip<T>(sums, sums, [count](T sum, T) { return tutti::divide(sum, count); });
    });
  }

  /// Each row is a head, up to where the farther destination is aligned; whole vectors, if the
  /// other addresses are then aligned too; and a tail.
  template <class Function>
  TUTTI_DEVICE void map(const Transfer& transfer, Function function) const {
    const auto width = static_cast<unsigned>(transfer.width);
    const std::byte* farther =
        transfer.also_to.exist() ? transfer.also_to.first : transfer.to.first;
    const unsigned head = std::min(width, (0 - low_bits(farther)) % pack_bytes);
    const auto skew = [&](Rows rows) {
      const auto pitch = static_cast<unsigned>(transfer.rows > 1 ? rows.pitch : 0);
      return rows.exist() ? (low_bits(rows.first) + head) | pitch : 0;
    };
    const unsigned skews =
        skew(transfer.from) | skew(transfer.operand) | skew(transfer.to) | skew(transfer.also_to);
    const unsigned vectors = skews % pack_bytes == 0 ? (width - head) / pack_bytes : 0;
    map_vectors(transfer, head, vectors, function);

    const unsigned tail = head + vectors * pack_bytes;
    for_each_scrap(transfer, head, tail, [&](unsigned row, unsigned at, unsigned bytes) {
      const Pack value = load(transfer.from[row] + at, bytes);
      const Pack result = function(
          value, transfer.operand.exist() ? load(transfer.operand[row] + at, bytes) : value);
      store(transfer.to[row] + at, result, bytes);
      if (transfer.also_to.exist()) store(transfer.also_to[row] + at, result, bytes);
    });
  }

  template <class Function>
  TUTTI_DEVICE void map_vectors(const Transfer& transfer, unsigned head, unsigned vectors,
                                Function function) const {
    const auto end = static_cast<unsigned>(transfer.rows * vectors);
    for (unsigned first = lane_; first < end; first += unroll * lanes_) {
      std::array<unsigned, unroll> rows{};
      std::array<Pack, unroll> values{};
      std::array<Pack, unroll> operands{};
      const auto vector = [&](int i) { return first + i * lanes_; };
      const auto at = [&](Rows buffer, int i) -> Pack& {
        return reinterpret_cast<Pack*>(buffer[rows[i]] + head)[vector(i) - rows[i] * vectors];
      };
      TUTTI_UNROLL
      for (int i = 0; i < unroll; ++i) {
        if (vector(i) >= end) break;
        if (transfer.rows > 1) rows[i] = vector(i) / vectors;
        values[i] = at(transfer.from, i);
        if (transfer.operand.exist()) operands[i] = at(transfer.operand, i);
      }
      TUTTI_UNROLL
      for (int i = 0; i < unroll; ++i) {
        if (vector(i) >= end) break;
        const Pack result = function(values[i], operands[i]);
        if (transfer.also_to.exist()) at(transfer.also_to, i) = result;
        at(transfer.to, i) = result;
      }
    }
  }

  /// Each row's bytes before `head`, as one pack, and those from `tail` on. The lanes share the
  /// packs of all rows, so narrow rows keep them all busy.
  template <class Visit>
  TUTTI_DEVICE void for_each_scrap(const Transfer& transfer, unsigned head, unsigned tail,
                                   Visit visit) const {
    const auto width = static_cast<unsigned>(transfer.width);
    const unsigned tails = (width - tail + pack_bytes - 1) / pack_bytes;
    const unsigned per_row = tails + (head > 0 ? 1 : 0);
    const auto scraps = static_cast<unsigned>(transfer.rows * per_row);
    for (unsigned scrap = lane_; scrap < scraps; scrap += lanes_) {
      const unsigned row = transfer.rows == 1 ? 0 : scrap / per_row;
      const unsigned place = scrap - row * per_row;
      const unsigned at = place < tails ? tail + place * pack_bytes : 0;
      visit(row, at, place < tails ? std::min(width - at, unsigned{pack_bytes}) : head);
    }
  }

  unsigned lane_;
  unsigned lanes_;
  DataType type_;
  Op op_;
};

}  // namespace tutti::cuda
