#pragma once

#include <climits>

namespace tutti {

/// How full thread blocks are made. The defaults are the fastest; `compile` departs from them only
/// as far as a target's limits force it to.
struct Packing {
  /// The most transfers on one connection; likewise the most local tasks in one block.
  int capacity = INT_MAX;
  /// Gives blocks two connections wherever it can, even if their messages must then take turns.
  bool few_blocks = false;
};

}  // namespace tutti
