// The unit of work for the loops over data. Both interpreters include this.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tutti {

struct Rows {
  std::byte* first = nullptr;
  std::int64_t pitch = 0;

  constexpr std::byte* operator[](std::int64_t row) const { return first + row * pitch; }
  constexpr bool exist() const { return first != nullptr; }
};

/// `to = from op operand`, or `to = from` where there is no operand; and the same in `also_to`, if
/// there is one. `to` may be `from` or `operand`.
struct Transfer {
  Rows from{};
  Rows operand{};
  Rows to{};
  Rows also_to{};
  std::int64_t width = 0;  ///< In bytes.
  std::int64_t rows = 1;
};

}  // namespace tutti
