#include <tutti/runtime/data/rank_buffers.h>
#include <tutti/runtime/pass.h>

#include <algorithm>

namespace tutti {
namespace {

Parts passed_parts(const Collective& collective, int rank) {
  return {.input = collective.gives_input(rank) ? collective.parts(rank).input : 0,
          .output = collective.asks_output(rank) ? collective.parts(rank).output : 0};
}

/// Where one buffer starts in the other, if the rank has both.
std::int64_t inner_start(const Collective& collective, int rank, int offset,
                         const Workload& workload) {
  const Parts parts = passed_parts(collective, rank);
  return std::min(parts.input, parts.output) == 0
             ? 0
             : offset / collective.shape().chunks * workload.part_bytes();
}

}  // namespace

RankBuffers::RankBuffers(Communicator& communicator, const Collective& collective,
                         const Workload& workload)
    : communicator_(communicator),
      workload_(workload),
      input_parts_(passed_parts(collective, communicator.rank()).input),
      output_parts_(passed_parts(collective, communicator.rank()).output),
      input_at_(inner_start(collective, communicator.rank(),
                            collective.input_offset(communicator.rank()), workload)),
      output_at_(collective.in_place()
                     ? inner_start(collective, communicator.rank(),
                                   collective.output_offset(communicator.rank()), workload)
                     : round_up(input_parts_ * workload.part_bytes(), 256)),
      memory_(communicator.allocate(std::max(input_at_ + input_parts_ * workload.part_bytes(),
                                             output_at_ + output_parts_ * workload.part_bytes()))) {
}

double RankBuffers::total_bytes(const Collective& collective, const Workload& workload) {
  double parts = 0;
  for (int rank = 0; rank < collective.ranks(); ++rank) {
    const auto [input, output] = passed_parts(collective, rank);
    parts += collective.in_place() ? std::max(input, output) : input + output;
  }
  return parts * static_cast<double>(workload.part_bytes());
}

void RankBuffers::write_input(std::size_t offset, std::span<const std::byte> bytes) const {
  memory_.write(input_at_ + offset, bytes);
}

void RankBuffers::write_output(std::size_t offset, std::span<const std::byte> bytes) const {
  memory_.write(output_at_ + offset, bytes);
}

void RankBuffers::read_output(std::size_t offset, std::span<std::byte> bytes) const {
  memory_.read(output_at_ + offset, bytes);
}

void RankBuffers::run(const Plan& plan) const {
  const auto [type, op, count] = workload_;
  communicator_.run(plan, {memory_.address() + input_at_, input_parts_ * count, type},
                    {memory_.address() + output_at_, output_parts_ * count, type},
                    {.op = op, .part_count = count});
}

}  // namespace tutti
