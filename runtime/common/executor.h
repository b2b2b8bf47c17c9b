#pragma once

#include <tutti/runtime/common/call_args.h>

namespace tutti {

/// Runs one schedule on one rank. It may outlive its BackendContext, but then it is only destroyed.
class Executor {
 public:
  virtual ~Executor() = default;

  /// All ranks call this together. It allocates nothing.
  virtual void run(const CallArgs& call) = 0;
};

}  // namespace tutti
