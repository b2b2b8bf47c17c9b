#include <tutti/runtime/bootstrap/bootstrap.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {

// A PackedError is large, so the ranks exchange their errors only if there is one.
void Bootstrap::throw_any_error(const PackedError& own) {
  if (std::ranges::count(allgather(own.unpack() ? 1 : 0), 1) == 0) return;
  for (const PackedError& error : allgather(own)) error.throw_if_error();
}

EnvironmentError Bootstrap::lost_peer_error(Diagnostic wait) {
  wait.message = fmt::format("{}: {}", lost_peer_message, wait.message);
  return EnvironmentError(wait);
}

EnvironmentError Bootstrap::timeout_error(Diagnostic wait, Seconds timeout) {
  wait.message = fmt::format("timed out after {:g} s: {}", timeout.count(), wait.message);
  wait.notes = last_calls();
  return EnvironmentError(wait);
}

Diagnostic Bootstrap::describe_wait_for_call(int rank, int peer) {
  return {.message = fmt::format("rank {} waits for rank {} to make the same call", rank, peer)};
}

}  // namespace tutti
