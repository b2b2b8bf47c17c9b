#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/error.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

namespace tutti {

/// Messages between ranks, in the host's memory. Those between two ranks keep their order. mpi.h
/// has one for MPI. A failure is an EnvironmentError.
class TUTTI_API Transport {
 public:
  struct Message {
    int peer = 0;
    std::span<std::byte> bytes{};  ///< Fewer than 2^31, and as many at both ends.
  };

  virtual ~Transport() = default;

  virtual int rank() const = 0;
  virtual int ranks() const = 0;

  /// Starts a group, once the last is done. `memory` owns its bytes: a message that never finishes
  /// must keep them.
  virtual void start(std::span<const Message> sends, std::span<const Message> receives,
                     const std::shared_ptr<void>& memory) = 0;

  /// Moves the group on without waiting. Gives the peer of a message that is not done yet, if any.
  virtual std::optional<int> poll() = 0;

  /// All ranks call it. Those with one colour get a transport of their own, with those new ranks.
  virtual std::unique_ptr<Transport> split(int /*colour*/, int /*new_rank*/) {
    throw UsageError("this communicator's transport cannot be split");
  }
};

}  // namespace tutti
