// An integer mixing function, for hash tables and seeded pseudorandom numbers.
#pragma once

#include <cstdint>

namespace tutti {

/// The output function of SplitMix64: a bijection in which every output bit depends on every input
/// bit.
constexpr std::uint64_t mix64(std::uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace tutti
