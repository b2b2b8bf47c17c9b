// The runtime's functions for memory. An allocation is a file, so that another process can map it:
// its bytes, a page that nobody may touch, and a count of those who have it open.
#include <tutti/tests/fake_cuda/machine.h>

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
using Kind = Allocation::Kind;

namespace {

struct Handle {
  int process;
  Allocation allocation;
};

std::size_t file_bytes(const Allocation& allocation) { return allocation.guarded_bytes() + 4096; }

std::atomic_ref<int> importers(const Allocation& allocation) {
  return std::atomic_ref(*reinterpret_cast<int*>(allocation.start + file_bytes(allocation) - 4));
}

void* map(Allocation allocation) {
  constexpr std::size_t page = 4096;
  // ThreadSanitizer takes mmap for a write. For an import, it cannot see the other process that
  // orders that write before the kernels.
  const long address =
      allocation.kind == Kind::imported
          ? ::syscall(SYS_mmap, nullptr, file_bytes(allocation), PROT_READ | PROT_WRITE, MAP_SHARED,
                      allocation.file, 0L)
          : std::bit_cast<long>(::mmap(nullptr, file_bytes(allocation), PROT_READ | PROT_WRITE,
                                       MAP_SHARED, allocation.file, 0));
  allocation.start = std::bit_cast<std::byte*>(address);
  ::mprotect(allocation.start + allocation.guarded_bytes() - page, page, PROT_NONE);
  ASAN_POISON_MEMORY_REGION(allocation.start + allocation.bytes,
                            allocation.guarded_bytes() - allocation.bytes);
  machine().count(allocation.kind == Kind::imported ? Resource::import : Resource::memory, 1);
  const std::scoped_lock lock(machine().mutex);
  machine().allocations[allocation.start] = allocation;
  return allocation.start;
}

cudaError_t allocate(Kind kind, void** address, std::size_t bytes) {
  if (bytes > std::size_t{16} << 30) return cudaErrorMemoryAllocation;
  const Allocation allocation{.kind = kind,
                              .gpu = current_gpu(),
                              .bytes = bytes,
                              .file = ::memfd_create("stand-in", MFD_CLOEXEC)};
  if (::ftruncate(allocation.file, static_cast<off_t>(file_bytes(allocation))) != 0)
    return cudaErrorMemoryAllocation;
  *address = map(allocation);
  std::memset(*address, 0xa5, std::min<std::size_t>(bytes, 8 << 10));  // it comes uncleared
  return cudaSuccess;
}

/// It lets go even where it is made to fail, since its caller could do nothing more.
cudaError_t release(Kind kind, void* address, cudaError_t status) {
  const std::optional<Allocation> found = machine().find(address);
  if (!found || found->start != address || found->kind != kind) {
    machine().complain("memory is freed or closed that was not allocated or opened so");
    return cudaErrorInvalidValue;
  }
  // It waits for every GPU that could be using it, unless it is stream-ordered.
  if (kind != Kind::pooled)
    machine().synchronize([&](int gpu) {
      return kind == Kind::mapped || gpu == found->gpu ||
             machine().peers.contains({gpu, found->gpu});
    });
  if (kind == Kind::imported)
    --importers(*found);
  else if (importers(*found) > 0)
    machine().complain("memory is freed that another process has open");
  {
    const std::scoped_lock lock(machine().mutex);
    machine().allocations.erase(found->start);
  }
  ASAN_UNPOISON_MEMORY_REGION(found->start, found->guarded_bytes());
  ::munmap(found->start, file_bytes(*found));
  ::close(found->file);
  machine().count(kind == Kind::imported ? Resource::import : Resource::memory, -1);
  return status;
}

/// From pageable memory it returns before the bytes have arrived, and to it only afterwards.
cudaError_t copy(void* to, const void* from, std::size_t bytes, cudaStream_t handle) {
  const std::shared_ptr<Stream> stream = machine().find(handle);
  for (const void* end : {static_cast<const void*>(to), from})
    if (!stream || (machine().find(end) && !machine().find(end, bytes)))
      return cudaErrorInvalidValue;
  const auto* first = static_cast<const char*>(from);
  if (machine().find(from))
    stream->add([=](Crew&) { std::memcpy(to, from, bytes); });
  else
    stream->add([to, staged = std::string(first, bytes)](Crew&) {
      std::memcpy(to, staged.data(), staged.size());
    });
  if (!machine().find(to)) stream->last().wait();
  return cudaSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

cudaError_t cudaMalloc(void** address, size_t bytes) {
  if (const cudaError_t status = machine().enter_unsafe()) return status;
  return allocate(Kind::own, address, bytes);
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned flags) {
  if (const cudaError_t status = machine().enter_unsafe()) return status;
  if (flags != (cudaHostAllocMapped | cudaHostAllocPortable))
    machine().complain("host memory is not mapped for every GPU");
  return allocate(Kind::mapped, address, bytes);
}

cudaError_t cudaFree(void* address) {
  return release(Kind::own, address, machine().enter_unsafe());
}

cudaError_t cudaFreeHost(void* address) {
  return release(Kind::mapped, address, machine().enter_unsafe());
}

cudaError_t cudaMallocAsync(void** address, size_t bytes, cudaStream_t handle) {
  if (const cudaError_t status = machine().enter_unsafe()) return status;
  if (machine().find(handle)->is_capturing()) machine().complain("a graph allocates memory");
  return allocate(Kind::pooled, address, bytes);
}

cudaError_t cudaFreeAsync(void* address, cudaStream_t handle) {
  machine().find(handle)->last().wait();
  return release(Kind::pooled, address, machine().enter_unsafe());
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t handle) {
  if (const cudaError_t status = machine().enter()) return status;
  const std::optional<Allocation> found = machine().find(address, bytes);
  if (!found) return cudaErrorInvalidValue;
  machine().find(handle)->add([=, allocation = *found](Crew&) {
    // A hole reads as zeros, and touches no page.
    if (value == 0)
      ::fallocate(allocation.file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  static_cast<std::byte*>(address) - allocation.start, static_cast<off_t>(bytes));
    std::memset(address, value, value == 0 ? std::min<size_t>(bytes, 1024) : bytes);
  });
  return cudaSuccess;
}

extern "C" int cuMemGetAddressRange_v2(std::byte** base, size_t* bytes, const void* address) {
  const std::optional<Allocation> found = machine().find(address);
  if (!found) return 500;  // CUDA_ERROR_NOT_FOUND
  *base = found->start;
  *bytes = found->bytes;
  return 0;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  if (const cudaError_t status = machine().enter()) return status;
  return copy(to, from, bytes, stream);
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  if (const cudaError_t status = machine().enter()) return status;
  *attributes = {};
  const std::optional<Allocation> found = machine().find(address);
  if (!found) return cudaSuccess;
  attributes->type = found->kind == Kind::mapped ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
  attributes->device = found->gpu;
  if (machine().is_reachable(current_gpu(), address))
    attributes->devicePointer = const_cast<void*>(address);
  return cudaSuccess;
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* address) {
  if (const cudaError_t status = machine().enter()) return status;
  const std::optional<Allocation> found = machine().find(address);
  if (!found || found->start != address || found->kind != Kind::own) return cudaErrorInvalidValue;
  const Handle own{::getpid(), *found};
  std::memcpy(handle, &own, sizeof own);
  return cudaSuccess;
}

cudaError_t cudaIpcOpenMemHandle(void** address, cudaIpcMemHandle_t handle, unsigned flags) {
  if (const cudaError_t status = machine().enter_unsafe()) return status;
  Handle theirs{};
  std::memcpy(static_cast<void*>(&theirs), &handle, sizeof theirs);
  if (flags != cudaIpcMemLazyEnablePeerAccess) return cudaErrorInvalidValue;
  if (theirs.process == ::getpid()) return cudaErrorDeviceUninitialized;
  if (theirs.allocation.gpu != current_gpu() &&
      !machine().settings.has_peer_access(current_gpu(), theirs.allocation.gpu))
    return cudaErrorPeerAccessUnsupported;
  if (theirs.allocation.bytes % (2 << 20) != 0)
    machine().complain("memory is exported that shares its pages with other allocations");
  const std::string path = fmt::format("/proc/{}/fd/{}", theirs.process, theirs.allocation.file);
  Allocation allocation{.kind = Kind::imported,
                        .gpu = current_gpu(),
                        .bytes = theirs.allocation.bytes,
                        .file = ::open(path.c_str(), O_RDWR | O_CLOEXEC)};
  if (allocation.file < 0) return cudaErrorInvalidResourceHandle;
  *address = map(allocation);
  allocation.start = static_cast<std::byte*>(*address);
  ++importers(allocation);
  return cudaSuccess;
}

cudaError_t cudaIpcCloseMemHandle(void* address) {
  if (const auto found = machine().find(address); found && found->gpu != current_gpu())
    machine().complain("memory is closed on another GPU than opened it");
  return release(Kind::imported, address, machine().enter_unsafe());
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
