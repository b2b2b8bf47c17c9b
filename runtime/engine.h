// What a back end provides. The ranks of a communicator in one process share one Engine.
#pragma once

#include <tutti/runtime/script.h>

#include <cstddef>
#include <memory>

namespace tutti {

/// A Script, with all that it needs allocated.
class Executor {
 public:
  virtual ~Executor() = default;

  /// Each rank calls this on its own thread, with arguments that have been checked, after
  /// `Team::begin`.
  virtual void run(int rank, const Call& call) = 0;
};

class Group;
class Segment;

class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;

  /// Between its memory and the host's, either way.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;

  virtual std::int64_t best_slice_bytes() const = 0;

  /// The engine, the script and the group must outlive the result.
  virtual std::unique_ptr<Executor> prepare(const Script& script, Group& group) = 0;
};

/// With a segment, that is where it allocates.
std::unique_ptr<Engine> make_cpu_engine(std::shared_ptr<Segment> segment = nullptr);

/// Throws an EnvironmentError where there is no GPU, or the build has no CUDA.
std::unique_ptr<Engine> make_cuda_engine();

}  // namespace tutti
