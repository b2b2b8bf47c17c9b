#include <tutti/dsl/tensor/box_table.h>
#include <tutti/runtime/common/iteration.h>
#include <tutti/tools/workload/rank_buffers.h>

#include <algorithm>
#include <numeric>

namespace tutti {
namespace {

RankBuffers::Extent local_tensor_extent(const Layout& layout, int rank) {
  return {layout.mesh().contains(rank) ? 1 : 0, layout.local_elements(rank)};
}

RankBuffers::Extent input_extent(const Collective& collective, int rank, const Workload& workload) {
  if (const BoxTable* table = collective.boxes())
    return local_tensor_extent(table->reshard.from(), rank);
  return {collective.has_input(rank) ? collective.parts(rank).input : 0, workload.part_count};
}

RankBuffers::Extent output_extent(const Collective& collective, int rank,
                                  const Workload& workload) {
  if (const BoxTable* table = collective.boxes())
    return local_tensor_extent(table->reshard.to(), rank);
  return {collective.has_output(rank) ? collective.parts(rank).output : 0, workload.part_count};
}

}  // namespace

std::int64_t RankBuffers::Extent::count() const {
  return uneven_counts.empty() ? parts * part_count
                               : std::reduce(uneven_counts.begin(), uneven_counts.end());
}

RankBuffers::RankBuffers(Communicator& communicator, const Collective& collective,
                         const Workload& workload, bool is_unregistered)
    : communicator_(communicator),
      workload_(workload),
      input_(input_extent(collective, communicator.rank(), workload)),
      output_(output_extent(collective, communicator.rank(), workload)),
      input_offset_(in_place_offset(collective, collective.input_offset(communicator.rank()))),
      output_offset_(
          collective.in_place()
              ? in_place_offset(collective, collective.output_offset(communicator.rank()))
              : round_up(input_.count() * size_of(workload.type), 256)),
      memory_(allocate(is_unregistered)) {}

Memory RankBuffers::allocate(bool is_unregistered) const {
  const std::size_t bytes = std::max(input_offset_ + input_.count() * size_of(workload_.type),
                                     output_offset_ + output_.count() * size_of(workload_.type));
  return is_unregistered ? Memory(bytes) : communicator_.allocate(bytes);
}

/// Converts the offset of one buffer inside the other from chunks to bytes. Returns 0 unless the
/// rank has both buffers.
std::size_t RankBuffers::in_place_offset(const Collective& collective, int chunk_offset) const {
  return std::min(input_.parts, output_.parts) == 0
             ? 0
             : chunk_offset / collective.config().chunks * workload_.part_bytes();
}

double RankBuffers::total_bytes(const Collective& collective, const Workload& workload) {
  const auto count = [](const Extent& extent) {
    return extent.parts * static_cast<double>(extent.part_count);
  };
  double elements = 0;
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    const double input = count(input_extent(collective, rank, workload));
    const double output = count(output_extent(collective, rank, workload));
    elements += collective.in_place() ? std::max(input, output) : input + output;
  }
  return elements * size_of(workload.type);
}

void RankBuffers::resize_parts(std::vector<std::int64_t> input_counts,
                               std::vector<std::int64_t> output_counts) {
  input_.uneven_counts = std::move(input_counts);
  output_.uneven_counts = std::move(output_counts);
}

void RankBuffers::write_input(std::size_t offset, std::span<const std::byte> bytes) const {
  memory_.write(input_offset_ + offset, bytes);
}

void RankBuffers::write_output(std::size_t offset, std::span<const std::byte> bytes) const {
  memory_.write(output_offset_ + offset, bytes);
}

void RankBuffers::read_output(std::size_t offset, std::span<std::byte> bytes) const {
  memory_.read(output_offset_ + offset, bytes);
}

void RankBuffers::run(const Plan& plan) const {
  communicator_.run(plan, input_elements(), output_elements(),
                    {workload_.op, workload_.part_count});
}

void RankBuffers::call(const Collective& collective) const {
  communicator_.call(collective.kind(), input_elements(), output_elements(),
                     call_options(collective));
}

}  // namespace tutti
