#include <tutti/tools/cli/heap.h>

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

namespace tutti::cli {

void keep_heap_on_huge_pages() {
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread allocates yet
  ::mallopt(M_ARENA_MAX, 1);
  ::mallopt(M_MMAP_MAX, 0);
  ::mallopt(M_TRIM_THRESHOLD, INT_MAX);
  // NOLINTEND(concurrency-mt-unsafe)

  // Under a limit on addresses, those that the heap took would be missing elsewhere.
  if (rlimit limit{}; ::getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY)
    return;

  // Only addresses are taken, and they stay the heap's. Where that is refused, pages stay small.
  constexpr std::size_t bytes = std::size_t{7} << 28;
  if (void* room = std::aligned_alloc(::getpagesize(), bytes)) {
    ::madvise(room, bytes, MADV_HUGEPAGE);
    std::free(room);
  }
}

}  // namespace tutti::cli
