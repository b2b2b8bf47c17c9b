// Tests the per-element arithmetic that all backends share: short floats, reductions and division.
#include <tutti/runtime/common/element.h>
#include <tutti/tests/support/reference_float.h>
#include <tutti/tests/support/testing.h>

#include <cmath>
#include <complex>

namespace tutti::test {
namespace {

constexpr float float_infinity = std::numeric_limits<float>::infinity();

template <class Short>
int count_rounding_errors(std::uint16_t infinity_bits) {
  int errors = 0;
  for (std::uint16_t bits = 0; bits + 1 < infinity_bits; ++bits) {
    const float low = Short{bits}.widen();
    const float high = Short{static_cast<std::uint16_t>(bits + 1)}.widen();
    const float middle = low + (high - low) / 2;
    const bool is_correct = low < high && Short::narrow(low).bits == bits &&
                            Short::narrow(-low).bits == (bits | 0x8000) &&
                            Short::narrow(std::nextafter(middle, low)).bits == bits &&
                            Short::narrow(middle).bits == bits + bits % 2 &&
                            Short::narrow(std::nextafter(middle, high)).bits == bits + 1;
    errors += is_correct ? 0 : 1;
  }
  return errors;
}

TEST_CASE("16-bit floats round to nearest, ties to even") {
  CHECK(Half{0x3c00}.widen() == 1);
  CHECK(Half{0x0001}.widen() == 0x1p-24F);
  CHECK(Half{0x7bff}.widen() == 65504);
  CHECK(BFloat16{0xc040}.widen() == -3);
  CHECK(count_rounding_errors<Half>(0x7c00) == 0);
  CHECK(count_rounding_errors<BFloat16>(0x7f80) == 0);

  CHECK(Half::narrow(65519).widen() == 65504);
  CHECK(Half::narrow(65520).widen() == float_infinity);
  CHECK(Half::narrow(-1e30F).widen() == -float_infinity);
  const auto nan_in_low_bits = std::bit_cast<float>(0x7f800001);
  CHECK(std::isnan(Half::narrow(nan_in_low_bits).widen()));
  CHECK(std::isnan(BFloat16::narrow(nan_in_low_bits).widen()));
}

template <class T>
void check_float8_conversions(DataType type) {
  INFO(name(type));
  const ReferenceFloat reference(type);
  for (unsigned bits = 0; bits < 256; ++bits) {
    const double found = T{static_cast<std::uint8_t>(bits)}.widen();
    const double expected = reference.decode(bits);
    CHECK((std::isnan(expected) ? std::isnan(found) : found == expected));
    CHECK(std::signbit(found) == (bits >= 128));
  }
  // Every tie has zeros in its low 16 bits, so these include each tie and the floats next to it.
  int errors = 0;
  for (std::uint32_t high = 0; high < 0x10000; ++high)
    for (const std::uint32_t low : {0U, 1U, 0xffffU}) {
      const auto value = std::bit_cast<float>(high << 16 | low);
      const unsigned found = T::narrow(value).bits;
      const bool is_correct = std::isnan(value) ? std::isnan(reference.decode(found))
                                                : found == reference.encode(value);
      errors += is_correct ? 0 : 1;
    }
  CHECK(errors == 0);
}

TEST_CASE("8-bit floats convert like the reference, and overflow as in PyTorch") {
  check_float8_conversions<Float8E4M3>(DataType::f8e4m3);
  check_float8_conversions<Float8E5M2>(DataType::f8e5m2);
  CHECK(Float8E4M3{1}.widen() == 0x1p-9F);
  CHECK(Float8E4M3::narrow(1000).widen() == 448);
  CHECK(Float8E4M3::narrow(-float_infinity).widen() == -448);
  CHECK(Float8E5M2{1}.widen() == 0x1p-16F);
  CHECK(Float8E5M2::narrow(61439).widen() == 57344);
  CHECK(Float8E5M2::narrow(61440).widen() == float_infinity);
}

TEST_CASE("each data type has the size of its C++ type") {
  for (std::size_t index = 0; index < data_type_names.size(); ++index) {
    const auto type = static_cast<DataType>(index);
    const int component = with_element(type, []<class T>(T) { return int{sizeof(T)}; });
    CHECK(alignment_of(type) == component);
    CHECK(size_of(type) == (is_complex(type) ? 2 : 1) * component);
  }
  CHECK(data_type_of<bool>() == DataType::u8);
  CHECK(data_type_of<std::uint8_t>() == DataType::u8);
  CHECK(data_type_of<std::int16_t>() == DataType::i16);
  CHECK(data_type_of<std::complex<float>>() == DataType::c64);
  CHECK(data_type_of<std::complex<double>>() == DataType::c128);
}

TEST_CASE("min and max do not depend on the order of their operands") {
  for (const auto& [a, b] : {std::pair(NAN, 1.0F), std::pair(1.0F, NAN)}) {
    CHECK(std::isnan(combine<Op::min>(a, b)));
    CHECK(std::isnan(combine<Op::max>(a, b)));
  }
  for (const float zero : {0.0F, -0.0F}) {
    CHECK(std::signbit(combine<Op::min>(zero, -zero)));
    CHECK(!std::signbit(combine<Op::max>(zero, -zero)));
  }
}

TEST_CASE("integer arithmetic wraps, and averages round toward zero") {
  CHECK(combine<Op::sum>(INT32_MAX, 1) == INT32_MIN);
  CHECK(combine<Op::prod>(std::int8_t{-128}, std::int8_t{-1}) == -128);
  CHECK(combine<Op::prod>(std::int16_t{-1}, std::int16_t{-1}) == 1);
  CHECK(divide(std::int8_t{-7}, 2) == -3);
  CHECK(divide(std::uint8_t{255}, 300) == 0);
  CHECK(divide(UINT64_MAX, 2) == UINT64_MAX / 2);
}

}  // namespace
}  // namespace tutti::test
