#include <tutti/programs/registry.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

TEST_CASE("allreduce_ndv2 needs 40 thread blocks an instance, on both topologies") {
  for (const char* topology : {"full:8", "ndv2"})
    for (const int instances : {1, 2, 3}) {
      const VerifiedSchedule verified =
          built_in("allreduce_ndv2", topology, {}, {.instances = instances});
      for (const Gpu& gpu : verified.schedule().gpus)
        CHECK(std::ssize(gpu.blocks) == 5 * instances);
      CHECK(verified.verdict().warnings.empty());
    }
  CHECK(error_of<ProgramError>([] { built_in("allreduce_ndv2", "full:4"); }) ==
        Containing("error: allreduce_ndv2 needs 8 ranks"));
}

TEST_CASE("allreduce_ring on 8 ranks is 15 steps in one block, in both placements") {
  for (const char* topology : {"full:8", "ndv2"})
    for (const char* placement : {"in_place=true", "in_place=false"}) {
      const VerifiedSchedule verified = built_in("allreduce_ring", topology, {placement});
      for (const Gpu& gpu : verified.schedule().gpus) {
        REQUIRE(gpu.blocks.size() == 1);
        std::string types;
        for (const Step& step : gpu.blocks[0].steps) types += std::string(name(step.type)) + " ";
        CHECK(types == "s rrs rrs rrs rrs rrs rrs rrcs rcs rcs rcs rcs rcs rcs r ");
      }
      CHECK(verified.verdict().warnings.empty());
    }
}

TEST_CASE("broadcast_tree takes any root, and its root sends log2(n) times") {
  for (const auto& [topology, sends] :
       {std::pair{"full:1", 0}, {"full:5", 3}, {"full:16", 4}, {"ndv2", 3}})
    for (int root = 0; root < find_topology(topology).ranks(); ++root) {
      const VerifiedSchedule verified =
          built_in("broadcast_tree", topology, {"root=" + std::to_string(root)});
      CHECK(verified.schedule().root == root);
      CHECK(std::ssize(verified.schedule().gpus[root].blocks) == sends);
    }
}

TEST_CASE("parameters are checked against their declarations") {
  const auto refusal = [](const std::vector<std::string>& settings) {
    return error_of<UsageError>([&] { built_in("broadcast_tree", "full:2", settings); });
  };
  CHECK(!built_in("Broadcast_Tree", "full:2", {"IN_PLACE=False"}).schedule().in_place);
  CHECK(refusal({"rot=1"}) == "error: unknown parameter 'rot'\nhelp: did you mean 'root'?");
  CHECK(refusal({"root"}) == "error: 'root' is not a parameter's setting\nhelp: write NAME=VALUE");
  CHECK(refusal({"root=one"}) == "error: root is a whole number of 32 bits, not 'one'");
  CHECK(refusal({"root=2"}) == "error: root=2 is not one of the ranks 0 to 1");
  CHECK(refusal({"root=1", "root=0"}) == "error: root is set twice");
  CHECK(refusal({"in_place=maybe"}) == "error: in_place is true or false, not 'maybe'");
  CHECK(error_of<ProgramError>([] { Params().integer("width"); }) ==
        Containing("reads the integer 'width', but declares none"));
}

}  // namespace
}  // namespace tutti::test
