#include <tutti/dsl/error.h>
#include <tutti/dsl/support/text.h>
#include <tutti/runtime/memory/shm_segment.h>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

namespace tutti {
namespace {

// Each block from `allocate_shared` starts with one cache line that holds its reference count.
constexpr std::int64_t refcount_bytes = 64;

std::int64_t page_bytes() { return ::sysconf(_SC_PAGESIZE); }

std::int64_t round_up_to_pages(std::int64_t bytes) {
  return (bytes + page_bytes() - 1) / page_bytes() * page_bytes();
}

std::int64_t resource_limit(int resource) {
  rlimit limit{};
  ::getrlimit(static_cast<__rlimit_resource>(resource), &limit);
  return static_cast<std::int64_t>(std::min<rlim_t>(limit.rlim_cur, INT64_MAX));
}

[[noreturn]] void close_and_throw_errno(int descriptor, std::string_view action,
                                        std::string help = {}) {
  const std::string cause = std::generic_category().message(errno);
  if (descriptor >= 0) ::close(descriptor);
  throw EnvironmentError(fmt::format("cannot {}: {}", action, cause), std::move(help));
}

std::atomic_ref<int> atomic_int_at(std::byte* address) {
  return std::atomic_ref(*reinterpret_cast<int*>(address));
}

flock rank_lock(int rank) {
  flock lock{};
  lock.l_type = F_WRLCK;
  lock.l_start = rank;
  lock.l_len = 1;
  return lock;
}

/// Returns whether the whole range is mapped readable, writable and private.
bool is_private_memory(std::uintptr_t start, std::uintptr_t end) {
  std::ifstream maps("/proc/self/maps");
  for (std::string entry; start < end && std::getline(maps, entry);) {
    std::uintptr_t first = 0;
    std::uintptr_t last = 0;
    char dash = 0;
    std::string permissions;
    std::istringstream(entry) >> std::hex >> first >> dash >> last >> permissions;
    if (first <= start && start < last && permissions == "rw-p") start = last;
  }
  return start >= end;
}

}  // namespace

// The header holds the process ID of each rank, and then the control block.
ShmSegment::ShmSegment(int ranks, std::int64_t control_bytes,
                       std::optional<std::int64_t> arena_bytes)
    : handle_{.process = ::getpid(),
              .ranks = ranks,
              .header_bytes = round_up_to_pages(ranks * std::int64_t{sizeof(int)}) +
                              round_up_to_pages(control_bytes)} {
  // Check the limits first: exceeding RLIMIT_FSIZE raises SIGXFSZ instead of returning an error.
  const std::int64_t max_total_bytes = std::min(
      {resource_limit(RLIMIT_FSIZE), resource_limit(RLIMIT_AS) / 2, std::int64_t{1} << 43});
  const std::int64_t max_arena_bytes =
      (max_total_bytes - handle_.header_bytes) / ranks / page_bytes() * page_bytes();
  if (max_arena_bytes < arena_bytes.value_or(1))
    throw EnvironmentError(
        fmt::format("shared memory is too small: {} can share only {} in total",
                    pluralize(ranks, "rank"), format_size(max_total_bytes)),
        "raise ulimit -f and ulimit -v, or lower CommunicatorOptions::shared_bytes");
  handle_.arena_bytes = round_up_to_pages(
      arena_bytes.value_or(std::min(max_arena_bytes, ::sysconf(_SC_PHYS_PAGES) * page_bytes())));

  descriptor_ = handle_.descriptor = ::memfd_create("tutti", MFD_CLOEXEC);
  if (descriptor_ < 0 || ::fchmod(descriptor_, S_IRUSR | S_IWUSR) != 0 ||
      ::ftruncate(descriptor_, size()) != 0)
    close_and_throw_errno(descriptor_, "create shared memory");
  map();
  handle_.mapping = &mapping_;
}

ShmSegment::ShmSegment(const Handle& handle)
    : handle_(handle),
      descriptor_(::open(fmt::format("/proc/{}/fd/{}", handle.process, handle.descriptor).c_str(),
                         O_RDWR | O_CLOEXEC)) {
  if (descriptor_ < 0)
    close_and_throw_errno(descriptor_,
                          fmt::format("open the shared memory of process {}", handle.process),
                          "all ranks must run as the same user, and see each other in /proc");
  if (handle.process != ::getpid()) {
    map();
    return;
  }
  mapping_ = *handle.mapping;
  base_ = mapping_.get();
}

void ShmSegment::map() {
  void* address =
      ::mmap(nullptr, size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, descriptor_, 0);
  if (address == MAP_FAILED)
    close_and_throw_errno(descriptor_, fmt::format("map {} of shared memory", format_size(size())),
                          "lower CommunicatorOptions::shared_bytes");
  // Leave the segment out of core dumps, which would read, and so allocate, every untouched page.
  ::madvise(address, size(), MADV_DONTDUMP);
  base_ = static_cast<std::byte*>(address);
  mapping_.reset(base_, [bytes = size()](std::byte* first) { ::munmap(first, bytes); });
}

ShmSegment::~ShmSegment() { ::close(descriptor_); }

std::shared_ptr<std::byte> ShmSegment::control_block() {
  return {shared_from_this(), base_ + round_up_to_pages(handle_.ranks * std::int64_t{sizeof(int)})};
}

void ShmSegment::claim(int rank) {
  rank_ = rank;
  free_ = {{handle_.header_bytes + rank * handle_.arena_bytes, handle_.arena_bytes}};
  // Peers detect this process's death by the release of a file lock. The alternatives are
  // unreliable: a zombie keeps its process ID, and a forked child would keep a pipe open.
  if (flock lock = rank_lock(rank); ::fcntl(descriptor_, F_SETLK, &lock) != 0)
    close_and_throw_errno(-1, fmt::format("lock the shared memory as rank {}", rank));
  atomic_int_at(base_ + rank * sizeof(int)).store(::getpid());
}

bool ShmSegment::is_claimed_here() const {
  return atomic_int_at(base_ + rank_ * sizeof(int)).load() == ::getpid();
}

bool ShmSegment::has_died(int rank) const {
  const auto process_of = [&](int other) {
    return atomic_int_at(base_ + other * sizeof(int)).load();
  };
  const int process = process_of(rank);
  if (process == 0 || process == process_of(rank_)) return false;
  // Ranks in one process share its POSIX locks, and all of those are released when any of the ranks
  // closes the file. So a missing lock proves nothing about such a rank.
  for (int other = 0; other < handle_.ranks; ++other)
    if (other != rank && process_of(other) == process) return false;
  flock lock = rank_lock(rank);
  return ::fcntl(descriptor_, F_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

ShmSegment::Block ShmSegment::allocate_block(std::size_t bytes) {
  std::erase_if(shared_blocks_, [&](Block block) {
    const bool is_unused = atomic_int_at(base_ + block.offset).load() == 0;
    if (is_unused) deallocate(block);
    return is_unused;
  });
  const auto found = std::ranges::find_if(
      free_, [&](const auto& block) { return static_cast<std::size_t>(block.second) >= bytes; });
  if (found == free_.end())
    throw EnvironmentError(
        fmt::format("shared memory is too small: rank {} needs {} more bytes, but its limit is {}",
                    rank_, bytes, format_size(handle_.arena_bytes)),
        "raise CommunicatorOptions::shared_bytes");
  const auto [offset, size] = *found;
  const std::int64_t rounded_bytes = round_up_to_pages(std::max<std::int64_t>(bytes, 1));
  free_.erase(found);
  if (size > rounded_bytes) free_.emplace(offset + rounded_bytes, size - rounded_bytes);
  return {offset, rounded_bytes};
}

void ShmSegment::deallocate(Block block) {
  if (::fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, block.offset,
                  block.bytes) != 0)
    std::memset(base_ + block.offset, 0, block.bytes);
  if (const auto next = free_.extract(block.offset + block.bytes)) block.bytes += next.mapped();
  const auto added = free_.emplace(block.offset, block.bytes).first;
  if (added == free_.begin()) return;
  if (auto& [offset, bytes] = *std::prev(added); offset + bytes == block.offset) {
    bytes += block.bytes;
    free_.erase(added);
  }
}

std::shared_ptr<std::byte> ShmSegment::allocate(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  const Block block = allocate_block(bytes);
  lock.unlock();
  return {base_ + block.offset, [self = shared_from_this(), block](std::byte*) {
            if (!self->is_claimed_here()) return;
            const std::scoped_lock held(self->mutex_);
            self->deallocate(block);
          }};
}

std::int64_t ShmSegment::allocate_shared(std::size_t bytes, int users) {
  const std::scoped_lock lock(mutex_);
  const Block block = allocate_block(refcount_bytes + bytes);
  atomic_int_at(base_ + block.offset).store(users);
  shared_blocks_.push_back(block);
  return block.offset + refcount_bytes;
}

std::shared_ptr<std::byte> ShmSegment::attach(std::int64_t offset) {
  return {base_ + offset, [self = shared_from_this()](std::byte* memory) {
            if (self->is_claimed_here()) --atomic_int_at(memory - refcount_bytes);
          }};
}

std::shared_ptr<std::byte> ShmSegment::register_memory(std::byte* data, std::size_t bytes) {
  const auto start = reinterpret_cast<std::uintptr_t>(data);
  const auto reject = [&](std::string_view cause) {
    return UsageError(
        fmt::format("cannot register {} bytes at {}: {}", bytes, static_cast<void*>(data), cause),
        fmt::format("get whole pages of {} bytes from aligned_alloc or mmap, or use "
                    "Communicator::allocate",
                    page_bytes()));
  };
  // Registration copies and remaps whole pages. The rest of a partial page holds other objects, and
  // another thread's writes to those could be lost during the copy.
  if ((start | bytes) % page_bytes() != 0) throw reject("they are not whole pages");
  if (start + bytes < start || !is_private_memory(start, start + bytes))
    throw reject("they are not writable private memory, or they are registered already");

  std::unique_lock lock(mutex_);
  const Block block = allocate_block(bytes);
  std::memcpy(base_ + block.offset, data, bytes);
  if (::mmap(data, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor_,
             block.offset) == MAP_FAILED) {
    deallocate(block);
    close_and_throw_errno(-1, "register memory");
  }
  registered_[start + bytes] = block;
  has_registered_ = true;
  lock.unlock();
  return {data,
          [self = shared_from_this(), block](std::byte* first) { self->unregister(first, block); }};
}

void ShmSegment::unregister(std::byte* data, Block block) {
  if (!is_claimed_here()) return;
  const std::scoped_lock lock(mutex_);
  registered_.erase(reinterpret_cast<std::uintptr_t>(data) + block.bytes);
  // If mmap fails, the pages stay in the arena, where the caller can still use them.
  if (::mmap(data, block.bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
             0) == MAP_FAILED)
    return;
  std::memcpy(data, base_ + block.offset, block.bytes);
  deallocate(block);
}

std::optional<std::int64_t> ShmSegment::offset_of(const std::byte* data, std::int64_t bytes) {
  const auto start = reinterpret_cast<std::uintptr_t>(data);
  const std::uintptr_t offset = start - reinterpret_cast<std::uintptr_t>(base_);
  if (std::cmp_less(offset, size())) return offset;
  if (!has_registered_) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  const auto found = registered_.upper_bound(start);
  if (found == registered_.end()) return std::nullopt;
  const auto& [end, block] = *found;
  if (start < end - block.bytes || start + bytes > end) return std::nullopt;
  return block.offset + block.bytes - (end - start);
}

}  // namespace tutti
