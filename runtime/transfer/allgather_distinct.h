// An allgather of byte strings of any length, for the case that many ranks have the same one.
#pragma once

#include <tutti/runtime/bootstrap/bootstrap.h>

namespace tutti {

struct SharedBytes {
  std::vector<int> ranks{};  ///< The ranks that have passed `bytes`, in ascending order.
  ByteString bytes{};
};

/// Collective. Returns each distinct string once, in the order of their lowest ranks.
std::vector<SharedBytes> allgather_distinct(Bootstrap& bootstrap, std::span<const std::byte> own);

}  // namespace tutti
