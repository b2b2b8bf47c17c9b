// Tunes glibc's malloc for large compilations.
#pragma once

namespace tutti::cli {

/// Makes malloc keep freed memory and back the heap with huge pages. Each compiler pass frees its
/// arrays and the next allocates new ones, so without this a large compilation spends a third of
/// its time in page faults. Call before any other thread allocates.
void keep_heap_on_huge_pages();

}  // namespace tutti::cli
