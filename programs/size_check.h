// Lets a program refuse a size that is past tutti's limits before it records anything.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/error.h>

#include <cstdint>

namespace tutti {

/// What a program is going to record, at least.
struct ProgramSize {
  std::int64_t operations = 0;    ///< Sends and reductions.
  std::int64_t moved_chunks = 0;  ///< The sum of their chunk counts.
};

/// Throws a ProgramError if `size` is past a limit. A program need not call this, but recording
/// reaches the same limit only after seconds and gigabytes.
TUTTI_API void require_size_within_limits(const ProgramSize& size,
                                          SourceLocation where = SourceLocation::current());

}  // namespace tutti
