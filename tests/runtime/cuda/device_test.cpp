#include <tutti/runtime/team/shared_team.h>
#include <tutti/tests/support/emulated_device.h>
#include <tutti/tests/support/runs.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

#include <vector>

namespace tutti::test {
namespace {

void run_ring(const std::shared_ptr<EmulatedDevice>& device,
              std::array<std::int64_t, 2> counts = {8, 8},
              const CommunicatorOptions& options = {}) {
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2", {}, {.instances = 2});
  run_threads(2, device, options, [&](Communicator& communicator) {
    const Plan plan = communicator.load(ring);
    RankBuffers(communicator, plan.collective(), {.part_count = counts[communicator.rank()]})
        .run(plan);
  });
}

TEST_CASE("blocks shrink until the grid is resident, and then it is refused") {
  const auto device = std::make_shared<EmulatedDevice>();
  run_ring(device);
  CHECK(device->lanes_asked == 512);
  device->resident_lanes = 300;
  run_ring(device);
  CHECK(device->lanes_asked == 64);
  device->resident_lanes = 100;
  CHECK(error_of<EnvironmentError>([&] { run_ring(device); }) ==
        "error: the schedule has 4 thread blocks, but this GPU holds only 3 at once\n"
        "help: use fewer instances, or --backend cpu");
}

TEST_CASE("a kernel that cannot finish times out, and names the step") {
  const auto device = std::make_shared<EmulatedDevice>();
  device->dead_block = 0;
  CHECK(error_of<EnvironmentError>(
            [&] { run_ring(device, {8, 8}, {.timeout = std::chrono::seconds(1)}); }) ==
        "error: timed out after 1 s: rank 1, block 0, step 1 (rrcs input[0] -> input[0]) waits for "
        "a message from rank 0");
}

TEST_CASE("no kernel is launched on host memory, or when ranks disagree") {
  const auto device = std::make_shared<EmulatedDevice>();
  CHECK(
      error_of<UsageError>([&] { run_ring(device, {8, 9}); }) ==
      Containing("(sum of 8 f32 elements a part, in place), but rank 1 calls allreduce (sum of 9"));

  const VerifiedSchedule ring = built_in("allreduce_ring", "full:1");
  CHECK(error_of<UsageError>([&] {
          run_threads(1, device, {}, [&](Communicator& communicator) {
            std::vector<float> data(8);
            communicator.run(communicator.load(ring), data, data);
          });
        }) == Containing("rank 0: a buffer is not in the GPU's memory"));
  CHECK(device->lanes_asked == 0);
}

TEST_CASE("no kernel is launched on the buffers of an earlier call") {
  const auto device = std::make_shared<EmulatedDevice>();
  const VerifiedSchedule ring = built_in("allreduce_ring", "full:2");
  run_threads(2, device, {}, [&](Communicator& communicator) {
    const std::array plans{communicator.load(ring), communicator.load(ring)};
    const RankBuffers buffers(communicator, plans[0].collective(), {.part_count = 8});
    buffers.run(plans[0]);
    if (communicator.rank() == 0) device->lanes_asked = 0;
    CHECK(error_of<UsageError>([&] { buffers.run(plans[communicator.rank()]); }) ==
          Containing("with different plans"));
  });
  CHECK(device->lanes_asked == 0);
}

TEST_CASE("on a real GPU, every type runs with every operation") {
  try {
    make_cuda_engine();
  } catch (const EnvironmentError& error) {
    REQUIRE(error.what() == Containing("there is no GPU to run on"));
    MESSAGE("SKIPPED: there is no GPU");
    return;
  }
  for (const int instances : {1, 3})
    CHECK(run_seeded(built_in("allreduce_ndv2", "ndv2", {}, {.instances = instances}),
                     every_type_and_op(1'000'003), real_cuda) == "");
  const Reshard reshard(layout_of("1021x2050 | 2x2 | P,S(0)"),
                        layout_of("1021x2050 | 2x2 | S(1),R"));
  CHECK(run_seeded(resharded(reshard), {{DataType::bf16}, {DataType::f32}}, real_cuda) == "");
}

}  // namespace
}  // namespace tutti::test
