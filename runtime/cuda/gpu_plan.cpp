#include <tutti/runtime/cuda/gpu_plan.h>
#include <tutti/runtime/memory/offset_allocator.h>

#include <algorithm>

namespace tutti::cuda {

Job GpuPlan::make_job(Gpu gpu, const Dimensions& dimensions, int stripes, Alarm* alarm) {
  return {.dimensions = dimensions,
          .boxes = {gpu.upload(script.boxes, memory_), gpu.upload(script.axes, memory_)},
          .contributions = gpu.upload(script.contributions, memory_),
          .plan = number,
          .stripes = stripes,
          .alarm = alarm};
}

Job GpuPlan::cut(Job job, const Call& call) {
  constexpr std::int64_t least_share = 4 << 10;
  const std::int64_t chunk_bytes =
      std::max<std::int64_t>(call.part_count / job.dimensions.chunks, 1) * size_of(call.type);
  const std::int64_t share =
      round_up((chunk_bytes + job.stripes - 1) / job.stripes, OffsetAllocator::alignment);
  job.dimensions.slice_bytes = std::min({job.dimensions.slice_bytes, std::max(share, least_share),
                                         round_up(chunk_bytes, chunk_alignment)});
  job.call = call;
  return job;
}

int GpuPlan::busy_stripes(const Job& job, std::int64_t offset) {
  const RankEntry any_rank;
  int stripes = 0;
  for (Pass pass(job.dimensions, {}, any_rank, job.call, nullptr, offset);
       stripes < job.stripes && pass.exists(); pass.advance())
    ++stripes;
  return stripes;
}

}  // namespace tutti::cuda
