#pragma once

#include <tutti/runtime/script.h>

namespace tutti {

/// A Script, with all that a back end needs for it allocated.
class Executor {
 public:
  virtual ~Executor() = default;

  /// Each rank calls this on its own thread, with arguments that have been checked, after
  /// `Team::begin`.
  virtual void run(int rank, const Call& call) = 0;
};

}  // namespace tutti
