#pragma once

#include <tutti/runtime/cuda/launch.h>
#include <tutti/runtime/engine.h>

namespace tutti::cuda {

/// The host side of the CUDA back end, with all ranks on one device. A subclass supplies the calls
/// to the CUDA runtime.
class Device : public Engine {
 public:
  std::int64_t best_slice_bytes() const final { return 512 << 10; }
  std::unique_ptr<Executor> prepare(const Script& script, Group& group) final;

  /// A word of the host's memory that the kernel reaches at the same address.
  virtual std::shared_ptr<Word> allocate_mapped_word() = 0;

  /// Whether a kernel may touch that address.
  virtual bool reaches(const void* address) = 0;

  /// How many blocks of that many lanes can be resident at once.
  virtual int capacity(int lanes) = 0;

  /// Runs the kernel to its end.
  virtual void launch(const Launch& launch, int blocks, int lanes) = 0;
};

}  // namespace tutti::cuda
