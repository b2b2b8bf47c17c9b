// What makes a Collective a reshard: each of its parts is a box of a rank's local tensor. The
// chunks of a part are even shares of that box, in its own order.
#pragma once

#include <tutti/dsl/tensor/box.h>
#include <tutti/dsl/tensor/reshard.h>

#include <algorithm>
#include <vector>

namespace tutti {

/// Nothing here is known to make sense until it has been verified.
struct BoxTable {
  struct Entry {
    Box box{};
    int line = 0;  ///< In the file that it was read from.
  };

  /// By part. An input has only the boxes that some output needs.
  struct Rank {
    std::vector<Entry> inputs{};
    std::vector<Entry> outputs{};
  };

  Reshard reshard;
  std::vector<Rank> ranks{};
};

/// Share `number` of `shares`. Their sizes differ by at most 1.
inline Interval even_share(std::int64_t elements, int shares, int number) {
  const auto start = [&](std::int64_t share) {
    return elements / shares * share + std::min(share, elements % shares);
  };
  return {start(number), start(number + 1)};
}

}  // namespace tutti
