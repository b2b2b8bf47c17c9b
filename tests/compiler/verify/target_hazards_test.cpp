// Tests the warnings about correct schedules that an MSCCL runtime would not select or run safely.
#include <tutti/compiler/schedule/xml.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

/// Returns the warnings, one per line, after "FAILED " if the schedule also has an error.
std::string warning_lines(const std::string& text, Target target = Target::tutti) {
  const Verdict verdict = verify(sketch(text), {.target = target});
  std::string all = verdict.ok() ? "" : "FAILED ";
  for (const Diagnostic& warning : diagnostics_of(verdict.warnings)) all += warning.message + "\n";
  return all;
}

/// Returns an allgather in which each rank sends `count` chunks and then receives as many.
std::string exchange_sketch(const std::string& header, int count = 1,
                            const std::string& more = "") {
  const std::string n = std::to_string(count);
  const std::string chunks = std::to_string(2 * count);
  return "allgather ngpus=2 inplace=1 outofplace=0 minBytes=0 maxBytes=4096 nchunksperloop=" +
         chunks + " " + header + "\ngpu o_chunks=" + chunks + "\ntb send=1 recv=1\ns o0 cnt=" + n +
         "\nr o" + n + " cnt=" + n + "\ngpu o_chunks=" + chunks + "\ntb send=0 recv=0\ns o" + n +
         " cnt=" + n + "\nr o0 cnt=" + n + "\n" + more;
}

TEST_CASE("a never-selected warning names the reason and the runtimes") {
  const std::string never = "the file loads but is never selected: ";
  CHECK(warning_lines(exchange_sketch("")) == "");
  CHECK(warning_lines(exchange_sketch("maxBytes=0")) ==
        "in msccl, " + never + "the runtime reads a maxBytes of 0 as never [never-selected]\n");
  CHECK(warning_lines(exchange_sketch("maxBytes=0"), Target::azure) == "");
  CHECK(warning_lines(exchange_sketch("minBytes=4096")) ==
        "in msccl, " + never + "no size lies between minBytes and maxBytes [never-selected]\n");
  CHECK(warning_lines(exchange_sketch("minBytes=4097")) ==
        "in azure, rccl, " + never +
            "no size lies between minBytes and maxBytes [never-selected]\n");
  CHECK(warning_lines(exchange_sketch("maxBytes=3", 2)) == Containing("divides into 4 chunks"));
  CHECK(warning_lines("allreduce ngpus=1 nchunksperloop=1 outofplace=0 minBytes=0 maxBytes=8\ngpu "
                      "i_chunks=1 o_chunks=1\ntb\ncpy i0 o0") ==
        "in azure, rccl, " + never + "inplace and outofplace are both 0 [never-selected]\n");

  const auto first_warning = [](const Collective& collective, Target target) {
    return compiled(direct_program(collective), {.target = target})
        .verdict()
        .warnings.at(0)
        .diagnostic.message;
  };
  CHECK(first_warning(alltoall({.ranks = 2, .in_place = true}), Target::msccl) ==
        Containing("the runtime rejects an in-place alltoall"));
  CHECK(first_warning(gather({.ranks = 2}), Target::azure) ==
        Containing("the runtime never uses a schedule for gather"));
}

TEST_CASE("the hazards of a rooted file are warnings") {
  const std::string steps =
      " ngpus=2 nchunksperloop=1 inplace=1\ngpu i_chunks=1\ntb recv=1\nr i0\ngpu i_chunks=1\ntb "
      "send=0\ns i0";
  const std::string any_root =
      "in msccl, the file is selected for any root, but gives wrong data unless the root is 1 "
      "[hazard]\n";
  CHECK(warning_lines("broadcast proto=LL" + steps) == any_root);
  CHECK(warning_lines("broadcast" + steps) ==
        any_root +
            "in msccl, a broadcast under Simple may hang over a network, since host and kernel "
            "count its slots differently [hazard]\n");
}

TEST_CASE("too many thread blocks, and a peer with no matching block, are warnings") {
  const auto blocks = [](int count) { return replaced(std::string(count, '.'), ".", "tb\n"); };
  CHECK(warning_lines(exchange_sketch("", 1, blocks(107))) == "");
  CHECK(warning_lines(exchange_sketch("", 1, blocks(108))) ==
        "in msccl, azure, rank 1 hangs on a GPU that cannot hold its 109 blocks at once; an A100 "
        "holds 108 [hazard]\n");
  CHECK(warning_lines(exchange_sketch("nchannels=2", 1, "tb recv=0 chan=1")) ==
        "in msccl, azure, rccl, setup can hang: block 1 of rank 1 has peer 0, which has no "
        "matching block [hazard]\n");
}

TEST_CASE("rccl's smaller messages can hang a file that is correct in other runtimes") {
  const std::string text = exchange_sketch("proto=LL maxBytes=200000", 9);
  CHECK(warning_lines(text) ==
        Containing("in rccl, messages are smaller, so it hangs above 144 KiB [deadlock]"));
  CHECK(warning_lines(text, Target::rccl) == "FAILED ");
}

TEST_CASE("in rccl under LL, a send's own signal does not protect its source") {
  const auto swap = [](const std::string& protocol, const std::string& send) {
    return warning_lines(
        "alltoall ngpus=2 nchunksperloop=2 inplace=1 outofplace=0 minBytes=0 maxBytes=64 proto=" +
            protocol + "\ngpu i_chunks=2\ntb send=1\n" + send +
            "\ntb recv=1\nr i1 depid=0 deps=0\ngpu i_chunks=2\ntb send=0 recv=0\ns i0\nr i0",
        Target::rccl);
  };
  CHECK(swap("LL", "s i1 hasdep=1") ==
        "in rccl, an LL send signals before it finishes reading, so rank 0, block 1, step 0 "
        "(r -> input[1]) can overwrite what rank 0, block 0, step 0 (s input[1]) is sending "
        "[hazard]\n");
  CHECK(swap("LL", "s i1\ncpy i0 i0 hasdep=1") == "");
  CHECK(swap("Simple", "s i1 hasdep=1") == "");
}

}  // namespace
}  // namespace tutti::test
