#include <tutti/runtime/common/iteration.h>
#include <tutti/runtime/transport/shm_transport.h>

#include <algorithm>

namespace tutti {

void ShmTransport::reserve(const Capacity& needed) {
  const int ranks = bootstrap_.ranks();
  if (!controls_) {
    controls_ = bootstrap_.allocate_shared(ranks * sizeof(RankControl));
    counters_.cached_credits.resize(ranks);
  }
  const Capacity grown{
      std::max(capacity_.staging_bytes, round_up(needed.staging_bytes, cache_line)),
      std::max(capacity_.flagged_slots, needed.flagged_slots),
      std::max(capacity_.flagged_bytes, round_up(needed.flagged_bytes, cache_line))};
  if (grown == capacity_ && !pools_.empty()) return;

  if (!pools_.empty()) {
    pools_.clear();
    bootstrap_
        .barrier();  // Once all ranks have released the old pools, their memory can be reused.
  }
  capacity_ = grown;
  flagged_offset_ = flagged_sets * grown.flagged_slots * std::int64_t{sizeof(SlotHeader)};
  staging_offset_ = flagged_offset_ + flagged_sets * grown.flagged_bytes;
  pools_ = bootstrap_.allocate_on_each_rank(staging_offset_ + staging_sets * grown.staging_bytes);
}

}  // namespace tutti
