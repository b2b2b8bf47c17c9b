// Runs MSCCL++ plans on every backend.
#include <tutti/compiler/mscclpp/json.h>
#include <tutti/compiler/schedule_file.h>
#include <tutti/tests/support/backend_config.h>
#include <tutti/tests/support/mscclpp_sketch.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

constexpr const char* switch_allreduce = R"(allreduce ranks=3 i=3 o=3 inplace max=4096
    rank all
    tb; signal {1} {2}; wait {1} {2}; nop
    glres i{0}@* -> i{0}@*
    nop; signal {1} {2}; wait {1} {2})";

TEST_CASE("an MSCCL++ plan runs with any count, type and reduction") {
  const VerifiedSchedule packets = built_in("allreduce_ring", "full:4", {},
                                            {.protocol = Protocol::ll, .target = Target::mscclpp});
  for (const ScheduleFile& file :
       {ScheduleFile(sketch_plan(switch_allreduce)), to_schedule_file(packets)})
    check_on_all_backends(to_verified_schedule(file),
                          {{DataType::f32, Op::avg, 1283}, {DataType::i8, Op::max, 5}});
}

TEST_CASE("a folder's plans are loaded, and its other JSON is ignored") {
  const TemporaryFolder folder;
  folder.write("plan.json", to_json(sketch_plan(switch_allreduce)));
  folder.write("topology.json", R"({"ranks": 3, "links": []})");
  built_in("allgather_ring", "full:2", {}, {.target = Target::mscclpp}).save(folder / "two.json");
  Communicator::threads(3, [&](Communicator& comm) {
    require(comm.load_folder(folder.path()).size() == 1, "only one file is for 3 ranks");
    const auto choice_for = [&](std::int64_t count) {
      std::vector<float> data(count);
      return comm.choice(CollectiveKind::allreduce, data, data, {}).schedule;
    };
    require(choice_for(1024) == folder / "plan.json", "the plan must run within its range");
    require(choice_for(1025) != folder / "plan.json", "the plan must not run above its range");
  });
}

}  // namespace
}  // namespace tutti::test
