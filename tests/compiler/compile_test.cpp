// Tests `compile` as a whole: its options, its size limit and its determinism.
#include <tutti/compiler/schedule/xml.h>
#include <tutti/tests/support/random_program.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

TEST_CASE("the caller's options override the program's defaults") {
  Program p(allreduce({.ranks = 1, .in_place = true}));
  p.defaults({.instances = 2, .protocol = Protocol::ll, .max_bytes = 4096});
  const VerifiedSchedule verified = compiled(p, {.protocol = Protocol::ll128, .min_bytes = 8});
  CHECK(to_xml(verified.schedule()) ==
        "<algo name=\"allreduce\" proto=\"LL128\" nchannels=\"1\" nchunksperloop=\"2\" ngpus=\"1\" "
        "coll=\"allreduce\" "
        "inplace=\"1\" outofplace=\"0\" minBytes=\"8\" maxBytes=\"4096\">\n"
        "  <gpu id=\"0\" i_chunks=\"2\" o_chunks=\"0\" s_chunks=\"0\">\n"
        "  </gpu>\n"
        "</algo>\n");
  CHECK(error_of<UsageError>([&] { compiled(p, {.min_bytes = 8192}); }) ==
        Containing("the smallest size, 8 KiB, is above the largest, 4 KiB"));
  CHECK(error_of<UsageError>([&] { compiled(p, {.instances = 0}); }) ==
        Containing("1 to 1024 instances, not 0"));
}

TEST_CASE("a schedule past the verifier's size limit is a ProgramError") {
  const Program p(allreduce({.ranks = 1, .chunks = 1 << 21, .in_place = true}));
  CHECK(error_of<ProgramError>([&] { compiled(p); }) ==
        Containing("come to 4194304 chunks, past the limit of 1048576 for 0 steps"));
}

TEST_CASE("the size limit does not count buffers that only a root has") {
  CHECK(compiled(direct_program(gather({.ranks = 256, .chunks = 32}))).verdict().ok());
  CHECK(compiled(direct_program(scatter({.ranks = 256, .chunks = 32}))).verdict().ok());
}

TEST_CASE("compiling a program twice gives identical XML") {
  for (int seed = 0; seed < 50; ++seed) {
    const RandomProgram program(seed);
    CHECK(to_xml(compiled(program.record(), program.options).schedule()) ==
          to_xml(compiled(program.record(), program.options).schedule()));
  }
}

}  // namespace
}  // namespace tutti::test
