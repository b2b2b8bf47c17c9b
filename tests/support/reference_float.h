// A reference for the floats of 8 and 16 bits, which shares no code with the runtime. It lists
// every value of a format, and rounds by searching that list.
#pragma once

#include <tutti/runtime/data_type.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace tutti::test {

class ReferenceFloat {
 public:
  /// `is_short_float(type)` must hold.
  explicit ReferenceFloat(DataType type)
      : has_infinity_(type != DataType::f8e4m3), sign_bit_(1U << (8 * size_of(type) - 1)) {
    int exponent_bits = 5;
    if (type == DataType::bf16) exponent_bits = 8;
    if (type == DataType::f8e4m3) exponent_bits = 4;
    const unsigned fractions = sign_bit_ >> exponent_bits;
    const int bias = (1 << (exponent_bits - 1)) - 1;
    for (unsigned bits = 0; bits <= sign_bit_ - (has_infinity_ ? fractions : 2); ++bits) {
      const auto exponent = static_cast<int>(bits / fractions);
      const double fraction = static_cast<double>(bits % fractions) / fractions;
      magnitudes_.push_back(exponent == 0 ? std::ldexp(fraction, 1 - bias)
                                          : std::ldexp(1 + fraction, exponent - bias));
    }
  }

  double decode(unsigned bits) const {
    const unsigned index = bits % sign_bit_;
    if (index >= magnitudes_.size()) return NAN;
    const bool is_infinite = has_infinity_ && index + 1 == magnitudes_.size();
    const double magnitude = is_infinite ? HUGE_VAL : magnitudes_[index];
    return bits >= sign_bit_ ? -magnitude : magnitude;
  }

  /// Rounds to nearest, ties to even. `value` must not be NaN.
  unsigned encode(double value) const {
    const double magnitude = std::min(std::abs(value), magnitudes_.back());
    auto index = static_cast<unsigned>(std::ranges::lower_bound(magnitudes_, magnitude) -
                                       magnitudes_.begin());
    if (index > 0) {
      const double middle = (magnitudes_[index - 1] + magnitudes_[index]) / 2;
      if (magnitude < middle || (magnitude == middle && index % 2 == 1)) --index;
    }
    return std::signbit(value) ? index + sign_bit_ : index;
  }

 private:
  bool has_infinity_;
  unsigned sign_bit_;
  // Indexed by the bits. An infinity is listed as the next power of two, which is how it rounds.
  std::vector<double> magnitudes_;
};

}  // namespace tutti::test
