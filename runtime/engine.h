// What a back end provides. All ranks of a communicator share one Engine.
#pragma once

#include <tutti/runtime/script.h>

#include <cstddef>
#include <memory>

namespace tutti {

/// A Script, with all that it needs allocated.
class Executor {
 public:
  virtual ~Executor() = default;

  /// Each rank calls this on its own thread, with arguments that have been checked, within
  /// `ThreadGroup::share_memory`.
  virtual void run(int rank, const Call& call) = 0;
};

class ThreadGroup;

class Engine {
 public:
  virtual ~Engine() = default;

  virtual std::shared_ptr<std::byte> allocate(std::size_t bytes) = 0;

  /// Between its memory and the host's, either way.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;

  virtual std::int64_t best_slice_bytes() const = 0;

  /// The engine, the script and the group must outlive the result.
  virtual std::unique_ptr<Executor> prepare(const Script& script, ThreadGroup& group) = 0;
};

std::unique_ptr<Engine> make_cpu_engine();

/// Throws an EnvironmentError where there is no GPU, or the build has no CUDA.
std::unique_ptr<Engine> make_cuda_engine();

}  // namespace tutti
