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

  // If the address space is limited, a large reservation could make other mappings fail.
  if (rlimit limit{}; ::getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY)
    return;

  // Reserve address space without touching it, and mark it for huge pages. The range stays in the
  // heap after the free. If the reservation fails, the heap keeps using small pages.
  constexpr std::size_t bytes = std::size_t{7} << 28;
  if (void* reserved = std::aligned_alloc(::getpagesize(), bytes)) {
    ::madvise(reserved, bytes, MADV_HUGEPAGE);
    std::free(reserved);
  }
}

}  // namespace tutti::cli
