#include <tutti/runtime/cuda/device.h>
#include <tutti/runtime/team/group.h>

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <vector>

namespace tutti::cuda {
namespace {

/// Spinning blocks must all be resident, so they shrink until they are.
int choose_lanes(Device& device, int blocks) {
  for (int lanes = most_lanes; lanes >= fewest_lanes; lanes /= 2)
    if (device.capacity(lanes) >= blocks) return lanes;
  throw EnvironmentError(
      fmt::format("the schedule has {} thread blocks, but this GPU holds only {} at once", blocks,
                  device.capacity(fewest_lanes)),
      "use fewer instances, or --backend cpu");
}

/// The ranks meet on the host, and one launch runs them all.
class DeviceExecutor final : public Executor {
 public:
  DeviceExecutor(Device& device, const Script& script, Group& group)
      : device_(device),
        script_(script),
        group_(group),
        lanes_(choose_lanes(device, length(script.blocks))),
        abort_(device.allocate_mapped_word()),
        calls_(script.ranks.size()) {
    *abort_ = 0;
    constexpr double longest_wait = 1e9;
    launch_ = {.dimensions = script.dimensions,
               .commands = upload(script.commands),
               .blocks = upload(script.blocks),
               .connections = upload(script.connections),
               .ranks = upload(script.ranks),
               .contributions = upload(script.contributions),
               .boxes = script.boxes.empty() ? BoxTables{}
                                             : BoxTables{upload(script.boxes), upload(script.axes)},
               .calls = upload(calls_),
               .fifos = upload(std::vector<FifoState>(script.connections.size())),
               .states = upload(std::vector<BlockState>(script.blocks.size())),
               .workspace = allocate(script.workspace_bytes),
               .abort = abort_.get(),
               .timeout_nanoseconds = static_cast<std::uint64_t>(
                   std::min(group.timeout().count(), longest_wait) * 1e9)};
  }

  void run(int rank, const Call& call) override {
    require_on_device(rank, call);
    calls_[rank] = call;
    group_.barrier(rank, group_.timeout());
    if (rank == 0) launch();
    // Every wait in the kernel has its own deadline.
    group_.barrier(rank, Seconds(std::numeric_limits<double>::infinity()));
  }

 private:
  std::byte* allocate(std::size_t bytes) {
    return memory_.emplace_back(device_.allocate(bytes)).get();
  }

  template <class T>
  T* upload(const std::vector<T>& table) {
    std::byte* copy = allocate(table.size() * sizeof(T));
    if (!table.empty()) device_.copy(copy, table.data(), table.size() * sizeof(T));
    return reinterpret_cast<T*>(copy);
  }

  /// A fault in the kernel would ruin the whole context.
  void require_on_device(int rank, const Call& call) const {
    const auto [inputs, outputs] = script_.passed_elements(rank, call.part_count);
    if ((inputs > 0 && !device_.reaches(call.input)) ||
        (outputs > 0 && !device_.reaches(call.output)))
      throw UsageError(fmt::format("rank {}: a buffer is not in the GPU's memory", rank),
                       "take it from Communicator::allocate, or from cudaMalloc");
  }

  void launch() {
    // A rank that has no part in a reshard need not know its type.
    int leader = 0;
    while (leader + 1 < length(calls_) && script_.is_idle(leader)) ++leader;
    for (int peer = 0; peer < length(calls_); ++peer) {
      if (script_.is_idle(peer)) calls_[peer].type = calls_[leader].type;
      if (calls_[peer].type != calls_[leader].type) throw group_.blame_calls(leader, peer);
    }
    if (calls_[0].part_count == 0) return;
    device_.copy(launch_.calls, calls_.data(), calls_.size() * sizeof(Call));
    device_.launch(launch_, length(script_.blocks), lanes_);
    if (*abort_ != 0) report_time_out();
  }

  [[noreturn]] void report_time_out() const {
    std::vector<BlockState> states(script_.blocks.size());
    device_.copy(states.data(), launch_.states, states.size() * sizeof(BlockState));
    const auto stalled = std::ranges::find_if(
        states, [](const BlockState& state) { return state.stall.command != none; });

    Diagnostic wait{.message = "the blocks of a rank wait for each other"};
    if (stalled != states.end()) {
      const BlockEntry& block = script_.blocks[stalled - states.begin()];
      int peer = none;
      if (stalled->stall.wait == Wait::message) peer = script_.connections[block.incoming].from;
      if (stalled->stall.wait == Wait::slot) peer = script_.connections[block.outgoing].to;
      wait = script_.describe_wait(stalled->stall.command, stalled->stall.wait, peer);
    }
    wait.message =
        fmt::format("timed out after {:g} s: {}", group_.timeout().count(), wait.message);
    throw EnvironmentError(wait);
  }

  Device& device_;
  const Script& script_;
  Group& group_;
  int lanes_;
  std::shared_ptr<Word> abort_;
  std::vector<Call> calls_;

  std::vector<std::shared_ptr<std::byte>> memory_;
  Launch launch_;
};

}  // namespace

std::unique_ptr<Executor> Device::prepare(const Script& script, Group& group) {
  return std::make_unique<DeviceExecutor>(*this, script, group);
}

}  // namespace tutti::cuda
