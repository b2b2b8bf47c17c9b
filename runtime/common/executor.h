// The interface through which a communicator runs a loaded schedule on any backend.
#pragma once

#include <tutti/runtime/common/call_args.h>

namespace tutti {

/// Runs one schedule on one rank. An Executor may outlive its BackendContext, but after that it may
/// only be destroyed.
class Executor {
 public:
  virtual ~Executor() = default;

  /// Collective. Runs or queues one call, and allocates nothing.
  virtual void run(const CallArgs& call) = 0;
};

}  // namespace tutti
