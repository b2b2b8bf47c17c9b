// The `split_counts` pass splits each operation of more than `max_count` chunks into the fewest
// pieces that fit, with nearly equal counts. With a `max_count` of 71:
//
//   send input[0:143]    =>    send input[0:47]; send input[47:95]; send input[95:143]
//
// Requires: `max_count` is at least 1.
//
// Guarantees: no count exceeds `max_count`. Equal counts are split in the same way, so each piece
// of a relay is still a relay and can fuse.
#pragma once

#include <tutti/dsl/chunk_graph.h>

namespace tutti {

void split_counts(ChunkGraph& graph, int max_count);

}  // namespace tutti
