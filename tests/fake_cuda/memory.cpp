// Fake CUDA's memory functions. Each allocation is a memfd, so that another process can map it. The
// file holds the data, a guard page, and a page with the number of IPC importers.
#include <tutti/tests/fake_cuda/driver_state.h>

#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bit>
#include <cstring>

using namespace tutti::fake_cuda;
using AllocationKind = Allocation::Kind;

namespace {

struct IpcHandleData {
  int process;
  Allocation allocation;
};

std::size_t file_bytes(const Allocation& allocation) { return allocation.guarded_bytes() + 4096; }

std::atomic_ref<int> importer_count(const Allocation& allocation) {
  return std::atomic_ref(*reinterpret_cast<int*>(allocation.start + file_bytes(allocation) - 4));
}

void* map_allocation(Allocation allocation) {
  constexpr std::size_t page = 4096;
  // ThreadSanitizer treats mmap as a write to the mapped range. For an IPC import, kernels are
  // ordered after that write only through another process, which ThreadSanitizer cannot see. So an
  // import uses the raw system call, which is not intercepted, to avoid a false race report.
  const long address =
      allocation.kind == AllocationKind::imported
          ? ::syscall(SYS_mmap, nullptr, file_bytes(allocation), PROT_READ | PROT_WRITE, MAP_SHARED,
                      allocation.file, 0L)
          : std::bit_cast<long>(::mmap(nullptr, file_bytes(allocation), PROT_READ | PROT_WRITE,
                                       MAP_SHARED, allocation.file, 0));
  allocation.start = std::bit_cast<std::byte*>(address);
  ::mprotect(allocation.start + allocation.guarded_bytes() - page, page, PROT_NONE);
  ASAN_POISON_MEMORY_REGION(allocation.start + allocation.bytes,
                            allocation.guarded_bytes() - allocation.bytes);
  driver().count(allocation.kind == AllocationKind::imported ? Resource::import : Resource::memory,
                 1);
  const std::scoped_lock lock(driver().mutex);
  driver().allocations[allocation.start] = allocation;
  return allocation.start;
}

cudaError_t create_allocation(AllocationKind kind, void** address, std::size_t bytes) {
  if (bytes > std::size_t{16} << 30) return cudaErrorMemoryAllocation;
  const Allocation allocation{.kind = kind,
                              .gpu = current_gpu(),
                              .bytes = bytes,
                              .file = ::memfd_create("fake-cuda", MFD_CLOEXEC)};
  if (::ftruncate(allocation.file, static_cast<off_t>(file_bytes(allocation))) != 0)
    return cudaErrorMemoryAllocation;
  *address = map_allocation(allocation);
  // CUDA does not zero new memory, so fill the first 8 KiB with garbage. The rest stays zero.
  std::memset(*address, 0xa5, std::min<std::size_t>(bytes, 8 << 10));
  return cudaSuccess;
}

/// Frees or closes the memory and returns `status`. The memory is released even if `status` is an
/// injected failure, because the caller has no way to retry.
cudaError_t release_allocation(AllocationKind kind, void* address, cudaError_t status) {
  const std::optional<Allocation> found = driver().find(address);
  if (!found || found->start != address || found->kind != kind) {
    driver().report_violation(
        "memory is freed or closed that was not allocated or opened by the matching call");
    return cudaErrorInvalidValue;
  }
  // Except for stream-ordered memory, freeing synchronizes every GPU that can access the memory.
  if (kind != AllocationKind::pooled)
    driver().synchronize([&](int gpu) {
      return kind == AllocationKind::mapped || gpu == found->gpu ||
             (driver().peers.contains({gpu, found->gpu}) &&
              !driver().settings.allows_ipc_within_process);
    });
  if (kind == AllocationKind::imported)
    --importer_count(*found);
  else if (importer_count(*found) > 0)
    driver().report_violation("memory is freed that another process has open");
  {
    const std::scoped_lock lock(driver().mutex);
    driver().allocations.erase(found->start);
  }
  ASAN_UNPOISON_MEMORY_REGION(found->start, found->guarded_bytes());
  ::munmap(found->start, file_bytes(*found));
  ::close(found->file);
  driver().count(kind == AllocationKind::imported ? Resource::import : Resource::memory, -1);
  return status;
}

/// As in CUDA, a copy from pageable memory may return before the data arrives, and a copy to
/// pageable memory returns only afterward.
cudaError_t enqueue_copy(void* to, const void* from, std::size_t bytes, cudaStream_t handle) {
  const std::shared_ptr<Stream> stream = driver().find(handle);
  for (const void* end : {static_cast<const void*>(to), from})
    if (!stream || (driver().find(end) && !driver().find(end, bytes))) return cudaErrorInvalidValue;
  const auto* first = static_cast<const char*>(from);
  if (driver().find(from))
    stream->add([=](KernelThreadPool&) { std::memcpy(to, from, bytes); });
  else
    stream->add([to, staged = std::string(first, bytes)](KernelThreadPool&) {
      std::memcpy(to, staged.data(), staged.size());
    });
  if (!driver().find(to)) stream->last().wait();
  return cudaSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

cudaError_t cudaMalloc(void** address, size_t bytes) {
  if (const cudaError_t status = driver().begin_unsafe_call()) return status;
  return create_allocation(AllocationKind::device, address, bytes);
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned flags) {
  if (const cudaError_t status = driver().begin_unsafe_call()) return status;
  if (flags != (cudaHostAllocMapped | cudaHostAllocPortable))
    driver().report_violation("host memory is not mapped for every GPU");
  return create_allocation(AllocationKind::mapped, address, bytes);
}

cudaError_t cudaFree(void* address) {
  return release_allocation(AllocationKind::device, address, driver().begin_unsafe_call());
}

cudaError_t cudaFreeHost(void* address) {
  return release_allocation(AllocationKind::mapped, address, driver().begin_unsafe_call());
}

cudaError_t cudaMallocAsync(void** address, size_t bytes, cudaStream_t handle) {
  if (const cudaError_t status = driver().begin_unsafe_call()) return status;
  if (driver().find(handle)->is_capturing()) driver().report_violation("a graph allocates memory");
  return create_allocation(AllocationKind::pooled, address, bytes);
}

cudaError_t cudaFreeAsync(void* address, cudaStream_t handle) {
  driver().find(handle)->last().wait();
  return release_allocation(AllocationKind::pooled, address, driver().begin_unsafe_call());
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t handle) {
  if (const cudaError_t status = driver().begin_call()) return status;
  const std::optional<Allocation> found = driver().find(address, bytes);
  if (!found) return cudaErrorInvalidValue;
  driver().find(handle)->add([=, allocation = *found](KernelThreadPool&) {
    // Punching a hole in the memfd zeroes the range without allocating its pages.
    if (value == 0)
      ::fallocate(allocation.file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  static_cast<std::byte*>(address) - allocation.start, static_cast<off_t>(bytes));
    std::memset(address, value, value == 0 ? std::min<size_t>(bytes, 1024) : bytes);
  });
  return cudaSuccess;
}

extern "C" int cuMemGetAddressRange_v2(std::byte** base, size_t* bytes, const void* address) {
  const std::optional<Allocation> found = driver().find(address);
  if (!found) return 500;  // CUDA_ERROR_NOT_FOUND
  *base = found->start;
  *bytes = found->bytes;
  return 0;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  if (const cudaError_t status = driver().begin_call()) return status;
  return enqueue_copy(to, from, bytes, stream);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  if (const cudaError_t status = driver().begin_call()) return status;
  *attributes = {};
  const std::optional<Allocation> found = driver().find(address);
  if (!found) return cudaSuccess;
  attributes->type =
      found->kind == AllocationKind::mapped ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
  attributes->device = found->gpu;
  if (driver().is_reachable(current_gpu(), address))
    attributes->devicePointer = const_cast<void*>(address);
  return cudaSuccess;
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* address) {
  if (const cudaError_t status = driver().begin_call()) return status;
  const std::optional<Allocation> found = driver().find(address);
  if (!found || found->start != address || found->kind != AllocationKind::device)
    return cudaErrorInvalidValue;
  const IpcHandleData exported{::getpid(), *found};
  std::memcpy(handle, &exported, sizeof exported);
  return cudaSuccess;
}

cudaError_t cudaIpcOpenMemHandle(void** address, cudaIpcMemHandle_t handle, unsigned flags) {
  if (const cudaError_t status = driver().begin_unsafe_call()) return status;
  IpcHandleData exported{};
  std::memcpy(static_cast<void*>(&exported), &handle, sizeof exported);
  if (flags != cudaIpcMemLazyEnablePeerAccess) return cudaErrorInvalidValue;
  if (exported.process == ::getpid() && !driver().settings.allows_ipc_within_process)
    return cudaErrorDeviceUninitialized;
  if (exported.allocation.gpu != current_gpu() &&
      !driver().settings.has_peer_access(current_gpu(), exported.allocation.gpu))
    return cudaErrorPeerAccessUnsupported;
  if (exported.allocation.bytes % (2 << 20) != 0)
    driver().report_violation("memory is exported that shares its pages with other allocations");
  if (exported.process == ::getpid()) {
    // The same address, as with peer access, lets ThreadSanitizer see races between the threads.
    const std::scoped_lock lock(driver().mutex);
    driver().peers.emplace(current_gpu(), exported.allocation.gpu);
    *address = exported.allocation.start;
    return cudaSuccess;
  }
  const std::string path =
      fmt::format("/proc/{}/fd/{}", exported.process, exported.allocation.file);
  Allocation allocation{.kind = AllocationKind::imported,
                        .gpu = current_gpu(),
                        .bytes = exported.allocation.bytes,
                        .file = ::open(path.c_str(), O_RDWR | O_CLOEXEC)};
  if (allocation.file < 0) return cudaErrorInvalidResourceHandle;
  *address = map_allocation(allocation);
  allocation.start = static_cast<std::byte*>(*address);
  ++importer_count(allocation);
  return cudaSuccess;
}

cudaError_t cudaIpcCloseMemHandle(void* address) {
  if (driver().settings.allows_ipc_within_process) return driver().begin_unsafe_call();
  if (const auto found = driver().find(address); found && found->gpu != current_gpu())
    driver().report_violation("IPC memory is opened on one GPU and closed on another");
  return release_allocation(AllocationKind::imported, address, driver().begin_unsafe_call());
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
