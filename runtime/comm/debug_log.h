// The log that the environment variable TUTTI_DEBUG turns on.
#pragma once

#include <tutti/runtime/bootstrap/bootstrap.h>
#include <tutti/runtime/common/backend_context.h>

namespace tutti {

/// Writes lines such as "tutti: info: rank 0 of 4: ..." to standard error.
class DebugLog {
 public:
  /// Reads TUTTI_DEBUG. Throws a UsageError if its value is unknown.
  DebugLog(int rank, int ranks);

  bool is_enabled() const { return is_enabled_; }

  /// Writes one line, if the log is enabled. Control characters in `text` are escaped.
  void info(std::string_view text) const;

  /// Logs the backend, the hosts, and the transport to each peer.
  void log_transports(const Bootstrap& bootstrap, const BackendContext& context) const;

 private:
  int rank_;
  int ranks_;
  bool is_enabled_;
};

/// Returns the value of an environment variable, or "" if it is not set.
std::string read_environment(const char* variable);

}  // namespace tutti
