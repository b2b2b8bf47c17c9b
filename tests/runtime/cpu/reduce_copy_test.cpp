// Tests the CPU's vectorized reduce and copy kernels against scalar code.
#include <tutti/runtime/common/element.h>
#include <tutti/runtime/cpu/reduce_copy.h>
#include <tutti/tests/support/testing.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

namespace tutti::test {
namespace {

/// Compares exactly, except that all NaNs are equal: their sign and payload are unspecified.
template <class T>
bool is_same_value(T a, T b) {
  if constexpr (ShortFloat<T>)
    return is_same_value(a.widen(), b.widen());
  else if constexpr (std::is_floating_point_v<T>)
    return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
  else
    return a == b;
}

template <class T, Op op>
bool matches_scalar_code(cpu::Combine kernel, int count) {
  Random random(count);
  const auto random_value = [&] {
    const std::uint64_t bits =
        random.one_in(8) ? 0x8000'0000'0000'0000 >> 8 * random.below(8) : random.bits();
    T value{};
    if (!random.one_in(8)) std::memcpy(&value, &bits, sizeof value);
    return value;
  };
  // The elements before and after the range must stay unchanged. Starting at element 1 also makes
  // the range unaligned for vector accesses.
  std::vector<T> a(count + 2);
  std::vector<T> b(count + 2);
  std::ranges::generate(a, random_value);
  std::ranges::generate(b, random_value);
  std::vector<T> expected = a;
  for (int i = 1; i <= count; ++i) expected[i] = combine<op>(a[i], b[i]);

  auto* in_place = reinterpret_cast<std::byte*>(&a[1]);
  kernel(in_place, in_place, reinterpret_cast<const std::byte*>(&b[1]),
         count * std::int64_t{sizeof(T)});
  return std::ranges::equal(a, expected, is_same_value<T>);
}

TEST_CASE("every instruction set matches scalar arithmetic bit for bit") {
  for (int set = 0; set <= static_cast<int>(cpu::best_instruction_set()); ++set)
    for (std::size_t type = 0; type < data_type_names.size(); ++type)
      for (const Op op : {Op::sum, Op::prod, Op::min, Op::max, Op::band, Op::bor, Op::bxor})
        for (const int count : {0, 1, 15, 64, 1999}) {
          if (!can_reduce(static_cast<DataType>(type), op)) continue;
          INFO("set ", set, ", ", data_type_names[type], ", ", name(op), ", ", count);
          const cpu::Combine kernel = cpu::find_combine(static_cast<DataType>(type), op,
                                                        static_cast<cpu::InstructionSet>(set));
          CHECK(with_element(static_cast<DataType>(type), [&]<class T>(T) {
            return with_op<T>(op, [&](auto constant) {
              return matches_scalar_code<T, decltype(constant)::value>(kernel, count);
            });
          }));
        }
}

/// Averages five rows in place, and compares the result with scalar arithmetic in f32.
template <class T>
bool averages_in_f32(const cpu::ReduceCopy& reduce_copy, int count) {
  Random random(count);
  std::array<std::vector<T>, 5> rows;
  std::vector<cpu::Rows> sources;
  std::vector<float> sums(count, -0.0F);
  for (std::vector<T>& row : rows) {
    for (float& sum : sums) {
      row.push_back({static_cast<decltype(T::bits)>(random.bits())});
      sum += row.back().widen();
    }
    sources.push_back({reinterpret_cast<std::byte*>(row.data()), 0, false});
  }
  reduce_copy.run(sources, std::span(sources).subspan(1, 2), count * std::int64_t{sizeof(T)}, 1, 5);
  const auto is_mean = [](T found, float sum) { return is_same_value(found, T::narrow(sum / 5)); };
  return std::ranges::equal(rows[1], sums, is_mean) && std::ranges::equal(rows[2], sums, is_mean);
}

TEST_CASE("every instruction set accumulates in f32 like scalar arithmetic") {
  for (int set = 0; set <= static_cast<int>(cpu::best_instruction_set()); ++set)
    for (const DataType type : {DataType::f16, DataType::bf16, DataType::f8e4m3, DataType::f8e5m2})
      for (const int count : {1, 15, 1999}) {
        INFO("set ", set, ", ", name(type), ", ", count);
        const cpu::ReduceCopy reduce_copy(type, Op::avg, static_cast<cpu::InstructionSet>(set),
                                          /*accumulates_in_f32=*/true);
        CHECK(with_short_float(type,
                               [&]<class T>(T) { return averages_in_f32<T>(reduce_copy, count); }));
      }
}

TEST_CASE("a strided copy handles any alignment and width, with regular and non-temporal stores") {
  constexpr std::int64_t rows = 3;
  constexpr std::int64_t pitch = 1501;
  std::vector<std::byte> from(rows * pitch);
  for (Random random(1); std::byte & byte : from)
    byte = static_cast<std::byte>(random.between(1, 255));
  const cpu::ReduceCopy reduce_copy(DataType::u8, Op::sum, cpu::best_instruction_set(),
                                    /*accumulates_in_f32=*/false);
  for (int start = 0; start < 64; start += 7)
    for (const int width : {0, 1, 2, 4, 8, 16, 32, 63, 64, 1024, 1300}) {
      std::vector<std::byte> to(from.size());
      std::vector<std::byte> expected(from.size());
      for (int row = 0; row < rows; ++row)
        std::copy_n(&from[3 + row * 1400], width, &expected[start + row * pitch]);
      reduce_copy.run(std::array{cpu::Rows{&from[3], 1400, false}},
                      std::array{cpu::Rows{&to[start], pitch, start % 2 == 0}}, width, rows, 1);
      CHECK(to == expected);
    }
}

}  // namespace
}  // namespace tutti::test
