// Allocates and tracks the GPU memory that peers may access directly.
//
// Peer access and CUDA IPC work for memory from cudaMalloc, but not for memory pools or virtual
// memory mappings, where frameworks may keep their tensors. So tutti treats a buffer as accessible
// only if it lies in a region that was allocated or registered here. The list of regions is
// process-wide, because memory from one communicator may be passed to another.
#pragma once

#include <tutti/runtime/driver/gpu.h>
#include <tutti/runtime/memory/allocator.h>

#include <atomic>

namespace tutti::cuda {

/// An allocated or registered range of GPU memory. A reference to an allocated region keeps its
/// memory allocated. The memory of a registered region belongs to the application.
struct DeviceRegion {
  OwnedMemory allocation;  ///< The start of the cudaMalloc allocation that contains the region.
  std::byte* start = nullptr;
  std::size_t bytes = 0;
  int gpu = 0;
  std::atomic<bool> is_exported = false;  ///< Other processes may have the region mapped.
  /// Set when the application drops its last `tutti::Memory` handle to the region. If `is_exported`
  /// is set, the device has been synchronized by then, so no kernel of this process still uses it.
  std::atomic<bool> is_released = false;
};

std::shared_ptr<Allocator> make_device_allocator(Gpu gpu);

/// Returns the unreleased region that contains the whole range, or null.
std::shared_ptr<DeviceRegion> find_region(const void* data, std::size_t bytes);

}  // namespace tutti::cuda
