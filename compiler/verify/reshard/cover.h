// Whether boxes cover a buffer exactly once, in time that goes by the box.
//
// Write a set of elements as a polynomial with a term x^e for each. An axis is then a geometric
// series, and multiplying by 1 - x^stride leaves two of its terms. So the boxes, less the buffer,
// are multiplied by that for every stride. The product is zero only if the difference was, and the
// two have the same lowest term.
#pragma once

#include <tutti/dsl/tensor/box_table.h>

#include <cstdint>
#include <span>

namespace tutti {

struct Cover {
  enum class Kind : std::uint8_t { exact, gap, overlap, too_intricate };

  Kind kind = Kind::exact;
  std::int64_t element = 0;  ///< The first that is in no box, or in several.
};

/// Each box must lie within the buffer.
Cover check_cover(std::span<const BoxTable::Entry> entries, std::int64_t elements);

}  // namespace tutti
