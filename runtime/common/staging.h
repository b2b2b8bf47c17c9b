// Chooses the slice size so that a plan's slots fit in the staging pool.
#pragma once

#include <tutti/dsl/error.h>
#include <tutti/runtime/common/iteration.h>

#include <string>

namespace tutti {

/// Returns the slice size in bytes: `preferred` rounded up to a multiple of `vector_bytes`, and
/// then reduced until `chunks` slices fit in `pool_bytes`. Returns 0 if not even one vector per
/// slice fits.
constexpr std::int64_t fit_slice(std::int64_t preferred, std::int64_t pool_bytes,
                                 std::int64_t chunks) {
  const std::int64_t rounded = round_up(preferred, vector_bytes);
  if (chunks == 0) return rounded;
  return std::min(rounded, pool_bytes / chunks / vector_bytes * vector_bytes);
}

/// Throws a UsageError if a plan needs more staging memory than the pool has.
inline void require_staging(std::int64_t needed_bytes, std::int64_t pool_bytes) {
  if (needed_bytes > pool_bytes)
    throw UsageError("the schedule needs " + std::to_string(needed_bytes) +
                         " bytes of staging on a rank, but the pool has " +
                         std::to_string(pool_bytes),
                     "raise CommunicatorOptions::staging_bytes");
}

}  // namespace tutti
