// The unit of work for the loops over data. Both interpreters include this.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tutti {

/// `to = from op operand`, or `to = from` where there is no operand; and the same in `also_to`, if
/// there is one. `to` may be `from` or `operand`.
template <class Place>
struct Operands {
  Place from{};
  Place operand{};
  Place to{};
  Place also_to{};
};

struct Rows {
  std::byte* first = nullptr;
  std::int64_t pitch = 0;

  constexpr std::byte* operator[](std::int64_t row) const { return first + row * pitch; }
  constexpr bool exist() const { return first != nullptr; }
};

struct Transfer : Operands<Rows> {
  std::int64_t width = 0;  ///< In bytes.
  std::int64_t rows = 1;
};

}  // namespace tutti
