// GPU memory that peers may access directly.
//
// Peer access and CUDA IPC cover what cudaMalloc gives, but neither memory pools nor mapped ranges,
// which is where frameworks may keep their tensors. So a buffer counts only if it lies in a region
// that was allocated or registered here. The list of regions belongs to the whole process, since
// memory from one communicator may be passed to another.
#pragma once

#include <tutti/runtime/driver/gpu.h>
#include <tutti/runtime/memory/allocator.h>

#include <atomic>

namespace tutti::cuda {

/// Whoever holds a region keeps its memory allocated, unless the caller owns that.
struct DeviceRegion {
  Owned allocation;  ///< The start of the cudaMalloc allocation that contains the region.
  std::byte* start = nullptr;
  std::size_t bytes = 0;
  int gpu = 0;
  std::atomic<bool> is_exported = false;  ///< Other processes may have it mapped.
  /// The caller has destroyed its last Memory. If the region is exported, no kernel uses it any
  /// more.
  std::atomic<bool> is_released = false;
};

std::shared_ptr<Allocator> make_device_allocator(Gpu gpu);

/// The region that contains all those bytes and has not been released, or null.
std::shared_ptr<DeviceRegion> find_region(const void* data, std::size_t bytes);

}  // namespace tutti::cuda
