// Lets a process remove its temporary files before Ctrl-C or a request to terminate ends it.
#pragma once

#include <tutti/dsl/api.h>

namespace tutti {

/// While any instance exists, SIGINT, SIGTERM and SIGHUP are only recorded. The destructor of the
/// last instance delivers a recorded signal, which ends the process. A signal that the process
/// ignores or handles is left alone.
class TUTTI_PRIVATE_API DeferredSignals {
 public:
  DeferredSignals();
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals();

  static bool is_pending();

  /// Throws an EnvironmentError if a signal is recorded, so that the destructors run.
  static void throw_if_pending();
};

}  // namespace tutti
