// The table that makes a Collective a reshard. Each part of the collective is a Box: a strided set
// of elements in a rank's local tensor. The chunks of a part split the box evenly, in the box's
// element order.
#pragma once

#include <tutti/dsl/tensor/box.h>
#include <tutti/dsl/tensor/reshard.h>

#include <algorithm>
#include <vector>

namespace tutti {

class Collective;

/// A table may come from a file, so do not trust its contents until the verifier has checked them.
struct BoxTable {
  struct Entry {
    Box box{};
    int line = 0;  ///< The line in the schedule file, if the table was read from one.
  };

  /// One rank's boxes, indexed by part. `inputs` lists only the boxes that some output needs.
  struct Rank {
    std::vector<Entry> inputs{};
    std::vector<Entry> outputs{};
  };

  Reshard reshard;
  std::vector<Rank> ranks{};
};

/// Returns the number by which avg divides the sum of `contributions` inputs of the collective.
TUTTI_PRIVATE_API int avg_divisor(const Collective& collective, int contributions);

/// Splits `elements` into `shares` ranges whose sizes differ by at most 1, and returns range
/// `number`.
inline Interval even_share(std::int64_t elements, int shares, int number) {
  const auto start = [&](std::int64_t share) {
    return elements / shares * share + std::min(share, elements % shares);
  };
  return {start(number), start(number + 1)};
}

}  // namespace tutti
