// Checks that boxes cover a buffer exactly once. The cost depends on the boxes and their strides,
// and not on the number of elements.
//
// The check uses generating functions. A set of elements is a polynomial with a term x^e for each
// element e, so the cover is exact if D = (sum of the boxes) - (the buffer) is zero. An axis of a
// box is a geometric series, which multiplying by 1 - x^stride collapses to two terms:
//
//   (1 + x^4 + x^8) (1 - x^4) = 1 - x^12
//
// So D is multiplied by 1 - x^stride for every stride that occurs. The product is zero only if D
// is zero. It also has the same lowest term as D, which gives the first gap or overlap.
#pragma once

#include <tutti/dsl/tensor/box_table.h>

#include <cstdint>
#include <span>

namespace tutti {

struct Coverage {
  enum class Status : std::uint8_t { exact, gap, overlap, too_complex };

  Status status = Status::exact;
  std::int64_t element = 0;  ///< An element in no box (`gap`) or in several (`overlap`).
};

/// Checks the boxes against a buffer of `elements` elements, within which each box must lie. The
/// status is `too_complex` if the boxes have so many strides that the polynomials grow too large.
Coverage check_coverage(std::span<const BoxTable::Entry> entries, std::int64_t elements);

}  // namespace tutti
