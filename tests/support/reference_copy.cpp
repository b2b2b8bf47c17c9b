#include <tutti/runtime/common/cast.h>
#include <tutti/runtime/common/iteration.h>
#include <tutti/tests/support/reference_copy.h>

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace tutti::test {
namespace {

constexpr std::byte guard_byte{0xa5};
constexpr std::array castable_types{DataType::f32, DataType::bf16, DataType::f16, DataType::f8e4m3,
                                    DataType::f8e5m2};

std::int64_t byte_offset(const StridedMatrix& matrix, std::int64_t row, std::int64_t column) {
  return (row * matrix.row_stride + column * matrix.column_stride) * size_of(matrix.type);
}

void copy_one_element(std::byte* to, DataType to_type, const std::byte* from, DataType from_type) {
  if (from_type == to_type) {
    std::memcpy(to, from, size_of(to_type));
    return;
  }
  const float value = with_castable(from_type, [&](auto element) {
    std::memcpy(&element, from, sizeof element);
    return cast_to_f32(element);
  });
  with_castable(to_type, [&]<class To>(To element) {
    element = cast_from_f32<To>(value);
    std::memcpy(to, &element, sizeof element);
  });
}

/// Returns a length up to `max`. Short ones and powers of two are frequent.
int random_extent(Random& random, int max) {
  const int power = 1 << random.below(static_cast<int>(std::bit_width(unsigned(max))));
  return random.one_in(3) ? power : random.between(power, std::min(2 * power, max));
}

/// Returns a row-major or column-major matrix, perhaps stepped and padded.
StridedMatrix random_matrix(Random& random, DataType type, int rows, int columns) {
  const bool is_column_major = random.one_in(4);
  const std::int64_t step = random.one_in(4) ? random.between(2, 3) : 1;
  std::int64_t pitch = step * (is_column_major ? rows : columns);
  if (random.one_in(2))
    pitch = random.one_in(2) ? round_up(pitch + 1, 16) : pitch + random.below(9);
  return {nullptr, is_column_major ? step : pitch, is_column_major ? pitch : step, type};
}

}  // namespace

void CopyBatch::add_random(Random& random, int max_elements) {
  auto from = static_cast<DataType>(random.below(data_type_names.size()));
  DataType to = from;
  if (random.one_in(2)) {
    from = castable_types[random.below(castable_types.size())];
    to = castable_types[random.below(castable_types.size())];
  }
  int rows = random_extent(random, max_elements);
  int columns = random.one_in(2) ? max_elements / rows : random_extent(random, max_elements / rows);
  if (random.one_in(2)) std::swap(rows, columns);
  StridedCopy copy{random_matrix(random, from, rows, columns),
                   random_matrix(random, to, rows, columns), rows, columns, random.one_in(2)};
  if (random.one_in(16)) (random.one_in(2) ? copy.from.row_stride : copy.from.column_stride) = 0;
  const bool is_aligned = random.one_in(2);
  add(copy, random, is_aligned, random.one_in(8));
}

void CopyBatch::add(StridedCopy copy, Random& random, bool is_aligned, bool writes_zeros) {
  // Half of the time, both matrices are equally many elements from an aligned address.
  const int common_shift = random.one_in(2) ? random.below(32) : -1;
  const auto place = [&](const StridedMatrix& matrix, std::vector<std::byte>& buffer) {
    const int shift = common_shift >= 0 ? common_shift : random.below(32);
    const std::int64_t start = round_up(std::ssize(buffer), 64) + 64 +
                               (is_aligned ? 0 : shift * alignment_of(matrix.type));
    buffer.resize(
        start + byte_offset(matrix, copy.rows - 1, copy.columns - 1) + size_of(matrix.type),
        guard_byte);
    return start;
  };
  const std::int64_t from = place(copy.from, source_);
  const std::int64_t to = place(copy.to, expected_);
  expected_.resize(expected_.size() + 64, guard_byte);
  for (std::size_t offset = from; offset < source_.size(); offset += sizeof(std::uint64_t)) {
    const std::uint64_t bits = random.bits();
    std::memcpy(&source_[offset], &bits, std::min(sizeof bits, source_.size() - offset));
  }
  for (std::int64_t row = 0; row < copy.rows; ++row)
    for (std::int64_t column = 0; column < copy.columns; ++column) {
      std::byte* target = &expected_[to + byte_offset(copy.to, row, column)];
      if (writes_zeros)
        std::memset(target, 0, size_of(copy.to.type));
      else
        copy_one_element(target, copy.to.type, &source_[from + byte_offset(copy.from, row, column)],
                         copy.from.type);
    }
  copies_.push_back({copy, writes_zeros ? -1 : from, to});
}

std::vector<StridedCopy> CopyBatch::copies(std::byte* source, std::byte* target) const {
  std::vector<StridedCopy> copies;
  for (const PlacedCopy& placed : copies_) {
    StridedCopy& copy = copies.emplace_back(placed.copy);
    copy.from.data = placed.from < 0 ? nullptr : source + placed.from;
    copy.to.data = target + placed.to;
  }
  return copies;
}

std::vector<std::byte> CopyBatch::initial_target() const {
  return std::vector(expected_.size(), guard_byte);
}

std::string CopyBatch::find_error(std::span<const std::byte> target) const {
  if (target.size() != expected_.size()) return "the target has the wrong size";
  if (std::memcmp(target.data(), expected_.data(), target.size()) == 0) return "";
  const std::int64_t offset = std::ranges::mismatch(target, expected_).in1 - target.begin();
  const auto next = std::ranges::upper_bound(copies_, offset, {}, &PlacedCopy::to);
  const PlacedCopy& placed = next == copies_.begin() ? *next : *(next - 1);
  const auto describe = [](const StridedMatrix& matrix) {
    return fmt::format("{} with strides {} and {}", name(matrix.type), matrix.row_stride,
                       matrix.column_stride);
  };
  return fmt::format("byte {} is wrong in a copy of {} x {} from {} to {}", offset - placed.to,
                     placed.copy.rows, placed.copy.columns,
                     placed.from < 0 ? "zeros" : describe(placed.copy.from),
                     describe(placed.copy.to));
}

CopyBatch every_cast_batch(Random& random) {
  CopyBatch batch;
  for (const DataType from : castable_types)
    for (const DataType to : castable_types) {
      if (from == to) continue;
      batch.add({{nullptr, 0, 1, from}, {nullptr, 0, 1, to}, 1, 4099}, random, true);
      batch.add({{nullptr, 0, 2, from}, {nullptr, 0, 1, to}, 1, 300}, random, false);
      batch.add({{nullptr, 1, 20, from}, {nullptr, 70, 1, to}, 19, 67}, random, false);
    }
  return batch;
}

}  // namespace tutti::test
