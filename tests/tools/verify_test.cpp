// Tests `tutti verify`.
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/tools/command.h>

#include <nlohmann/json.hpp>

namespace tutti::test {
namespace {

TEST_CASE("verify accepts several files, and exits with the worst status") {
  const Shell shell;
  shell.tutti({"compile", "broadcast_tree", "root=3", "-o", "right.xml"});
  shell.write("wrong.xml", sketch_xml("allreduce ngpus=1 nchunksperloop=1\ngpu"));
  CHECK(shell.tutti({"verify", "right.xml"}).status == 0);
  CHECK(shell.tutti({"verify", "right.xml", "--root", "2"}).status == 1);
  CHECK(shell.tutti({"verify", "right.xml", "--collective", "allreduce"}).status == 1);
  CHECK(shell.tutti({"verify", "absent.xml", "wrong.xml"}).status == 2);

  const CommandResult result = shell.tutti({"verify", "wrong.xml", "right.xml"});
  CHECK(result.status == 1);
  CHECK(result.err ==
        Containing("wrong.xml:2: error: rank 0 output[0] must hold input[0] of rank 0"));
  CHECK(result.out ==
        Containing("wrong.xml: FAILED: wrong-result\nright.xml: ok: computes broadcast "
                   "from rank 3 on 8 ranks"));
  CHECK(result.out.ends_with("2 files: 1 ok, 1 failed\n"));
}

TEST_CASE("verify prints one JSON object per line, for any file name") {
  const Shell shell;
  const std::string name = "a\"b\\\n\xff.xml";
  shell.write(name, sketch_xml("allreduce ngpus=1 nchunksperloop=1\ngpu"));
  shell.tutti({"compile", "allreduce_ring", "-o", "right.xml"});
  const std::string out = shell.tutti({"verify", "--json", name, "right.xml"}).out;
  const auto wrong = nlohmann::json::parse(out.substr(0, out.find('\n')));
  const auto right = nlohmann::json::parse(out.substr(out.find('\n')));
  CHECK(wrong.at("ok") == false);
  CHECK(wrong.at("errors").at(0).at("kind") == "wrong-result");
  CHECK(wrong.at("errors").at(0).at("line") == 2);
  CHECK(right.at("ok") == true);
  CHECK(right.at("collective") == "allreduce");
  CHECK(right.at("errors").empty());
  CHECK(right.at("loads_in").dump() == R"(["msccl","azure"])");
}

TEST_CASE("verify says in plain words when each runtime would run a file") {
  const Shell shell;
  shell.tutti(
      {"compile", "allreduce_ring", "--min-bytes", "1K", "--max-bytes", "1M", "-o", "x.xml"});
  CHECK(
      shell.tutti({"verify", "x.xml"}).out ==
      "x.xml: ok: computes allreduce on 8 ranks\n"
      "  msccl loads it, and selects it in place, from 1 KiB, below 1 MiB, if NCCL_ALGO has MSCCL\n"
      "  azure loads it, and selects it in place, from 1 KiB, up to 1 MiB\n"
      "  rccl does not load it: it has no rrs step, only s, r, cpy, re and nop (line 5)\n"
      "  other calls silently fall back to NCCL, as do calls with avg or a count that is not a "
      "multiple of 8\n");
}

}  // namespace
}  // namespace tutti::test
