// Chooses the built-in program for a collective call and, on a GPU, its protocol. A loaded schedule
// takes precedence over this choice.
#pragma once

#include <tutti/dsl/collective.h>
#include <tutti/dsl/options.h>
#include <tutti/runtime/options.h>

namespace tutti {

struct BuiltInChoice {
  std::string_view program;
  /// A different program for unregistered buffers, or empty to use `program` for those too.
  std::string_view program_for_unregistered;
  Protocol protocol = Protocol::simple;
  /// The same choice applies from `min_bytes` to `max_bytes`, inclusive.
  std::int64_t min_bytes = 0;
  std::int64_t max_bytes = 0;
};

/// Returns the choice for a call whose larger buffer has `bytes` bytes. Throws a UsageError for a
/// custom collective.
BuiltInChoice choose_built_in(CollectiveKind kind, std::int64_t bytes, int ranks, Backend backend);

}  // namespace tutti
