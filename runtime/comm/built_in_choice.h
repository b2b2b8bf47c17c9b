// Which built-in program runs a collective, and on a GPU with which kernel. A loaded schedule takes
// precedence over this choice.
#pragma once

#include <tutti/dsl/collective.h>
#include <tutti/dsl/options.h>
#include <tutti/runtime/options.h>

namespace tutti {

struct BuiltInChoice {
  std::string_view program;
  std::string_view program_for_ordinary_memory;  ///< Empty if it is the same.
  Protocol protocol = Protocol::simple;
  std::int64_t min_bytes = 0;  ///< The sizes that get this same choice.
  std::int64_t max_bytes = 0;
};

/// `bytes` is the size of the larger buffer. Throws a UsageError for a custom collective.
BuiltInChoice choose_built_in(CollectiveKind kind, std::int64_t bytes, int ranks, Backend backend);

}  // namespace tutti
