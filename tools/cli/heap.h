#pragma once

namespace tutti::cli {

/// Has malloc keep what is freed, and put it on huge pages. Each pass drops its arrays and the next
/// makes new ones, so otherwise a large compile spends a third of its time in page faults.
void keep_heap_on_huge_pages();

}  // namespace tutti::cli
