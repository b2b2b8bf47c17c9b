// The largest programs and schedules that tutti takes. Past one of these it refuses at once, so
// that a slip of the pen costs an error and not the machine's memory.
#pragma once

#include <cstdint>

namespace tutti::limits {

inline constexpr int ranks = 1 << 14;
inline constexpr int instances = 1 << 10;
/// Channels and thread blocks that a program may name.
inline constexpr int hints = 1 << 16;
/// Chunks in all ranks' inputs together; likewise in their outputs, and in their scratch.
inline constexpr std::int64_t chunks = 1 << 24;
/// Sends and reductions in a program, after instances.
inline constexpr std::int64_t operations = 1 << 23;
/// The sum of the counts of a program's sends and reductions, after instances.
inline constexpr std::int64_t moved_chunks = 1 << 24;
/// Steps in a schedule, and the sum of their counts. A send and its receive are two steps.
inline constexpr std::int64_t steps = 2 * operations;
inline constexpr std::int64_t step_chunks = 2 * moved_chunks;
/// A schedule's buffers and counts come to at most so many chunks, and so many more for each step.
inline constexpr std::int64_t free_chunks = 1 << 20;
inline constexpr std::int64_t chunks_a_step = 512;
/// The size of a schedule's file, and how deeply its elements nest.
inline constexpr std::int64_t xml_bytes = std::int64_t{1} << 31;
inline constexpr int xml_depth = 64;
/// A topology's switches, its links in one direction each, and the size of its file.
inline constexpr int switches = 2 * ranks;
inline constexpr int links = 1 << 20;
inline constexpr std::int64_t topology_bytes = 64 << 20;
/// Of a link, in GB/s.
inline constexpr double min_bandwidth = 0.001;
inline constexpr double max_bandwidth = 1e6;
/// A tensor's elements, and its dimensions; likewise a mesh's dimensions.
inline constexpr std::int64_t elements = std::int64_t{1} << 60;
inline constexpr int dimensions = 64;
/// The ranges that a layout cuts one dimension into.
inline constexpr std::int64_t ranges = 1 << 20;
/// The cells that a reshard cuts its tensor into, and the boxes of all ranks' outputs together.
inline constexpr std::int64_t cells = 1 << 20;
inline constexpr std::int64_t boxes = 1 << 22;
/// The ranks of a topology that is given to synthesis or tuning.
inline constexpr int synthesized_ranks = 512;
/// Of a synthesized alltoall, over all pairs of ranks.
inline constexpr std::int64_t synthesized_hops = 1 << 20;
/// Faults of one kind that are shown. The rest are counted.
inline constexpr int faults_shown = 3;

}  // namespace tutti::limits
