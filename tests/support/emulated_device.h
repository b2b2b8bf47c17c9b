// The CUDA kernel's own source and its real host side, with a thread for each lane. Under
// ThreadSanitizer, a missing barrier, acquire or release shows as a data race.
#pragma once

#include <tutti/runtime/cuda/device.h>

#include <map>
#include <mutex>

namespace tutti::test {

class EmulatedDevice final : public cuda::Device {
 public:
  int resident_lanes = 1 << 20;  ///< What `capacity` divides.
  int dead_block = none;         ///< Never runs.
  int lanes_asked = 0;           ///< By the last launch, which had only `emulated_lanes`.
  int emulated_lanes = 3;

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override;
  void copy(void* to, const void* from, std::size_t bytes) override;
  std::shared_ptr<cuda::Word> allocate_mapped_word() override;
  bool reaches(const void* address) override;
  int capacity(int lanes) override { return resident_lanes / lanes; }
  void launch(const cuda::Launch& launch, int blocks, int lanes) override;

 private:
  std::mutex mutex_;
  std::map<const void*, std::size_t> allocations_;
};

}  // namespace tutti::test
