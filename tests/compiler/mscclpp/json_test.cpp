// Tests the reader and the writer of MSCCL++'s JSON.
#include <tutti/compiler/mscclpp/json.h>
#include <tutti/compiler/schedule_file.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/files.h>
#include <tutti/tests/support/mscclpp_sketch.h>
#include <tutti/tests/support/testing.h>

#include <filesystem>

namespace tutti::test {
namespace {

const std::string one_rank_plan =
    R"({"name": "x", "collective": "allreduce", "protocol": "Simple", "inplace": false,
 "gpus": [{"id": 0, "input_chunks": 1, "output_chunks": 1, "scratch_chunks": 0,
   "channels": [], "remote_buffers": [],
   "threadblocks": [{"id": 0, "channels": [], "ops": [
     {"name": "nop"},
     {"name": "copy", "src_buff": [{"type": "i", "index": 0, "size": 1}],
                      "dst_buff": [{"type": "o", "index": 0, "size": 1}]}]}]}]}
)";

mscclpp::Plan parse_plan(std::string text) {
  return std::get<mscclpp::Plan>(parse_schedule_file(std::move(text), "x.json"));
}

std::string as_utf16(const std::string& ascii) {
  std::string bytes = "\xff\xfe";
  for (const char character : ascii) bytes += {character, '\0'};
  return bytes;
}

TEST_CASE("every field of a plan survives being written and read") {
  mscclpp::Plan plan = sketch_plan(R"(
      custom ranks=2 i=2 o=4 s=3 alignment=32 threads=64 min=64 max=4096 inplace ll double reuse
      rank all sem=3,0
      tb; barrier 2 2; port pwsf i0 -> s1@{1}.1; gstore i0:2 -> o1:2@* tbg=1/3
      pipeline 48 2
      sem_acquire 0 1; rres i0 s0@{1} -> o3 o2@{1}
      end
      tb; wait {1})");
  plan.name = "a \"name\"\n\\ </script> é";
  const std::string text = to_json(plan);
  const mscclpp::Plan again = parse_plan(text);
  CHECK(to_json(again) == text);
  CHECK(again.name == plan.name);
  CHECK((again.in_place && again.double_scratch && again.reuse_resources));
  CHECK(again.max_message_size == 4096);
  const std::vector<mscclpp::Operation>& ops = again.ranks[1].blocks[0].ops;
  REQUIRE(ops.size() == 6);
  CHECK(ops[2].group.size == 3);
  CHECK(ops[3].unit_size == 48);
  CHECK(ops[3].pipeline_ops == 2);
  CHECK(ops[5].destinations[1].kind == mscclpp::Range::Kind::remote);
}

TEST_CASE("a plan as people save it reads like the clean file") {
  const std::string clean = to_json(parse_plan(one_rank_plan));
  for (const std::string& text :
       {"\xef\xbb\xbf" + one_rank_plan, replaced(one_rank_plan, "\n", "\r\n"),
        "\n\t " + replaced(one_rank_plan, "\n", ""), replaced(one_rank_plan, ": 1", ": 1.0"),
        replaced(one_rank_plan, R"("name": "x")", R"("name": "x", "url": "a//b", "tags": [{}])"),
        replaced(one_rank_plan, "false", R"(false, "max_message_size": 18446744073709551615)")}) {
    CHECK(to_json(parse_plan(text)) == clean);
    CHECK(verify_schedule_file(parse_plan(text), {.target = Target::mscclpp}).ok());
  }
  // MSCCL++ itself cannot parse these.
  for (const std::string& text : {as_utf16(one_rank_plan), "// a note\n" + one_rank_plan}) {
    CHECK(to_json(parse_plan(text)) == clean);
    CHECK(verify_schedule_file(parse_plan(text), {}).ok());
    CHECK(!verify_schedule_file(parse_plan(text), {.target = Target::mscclpp}).ok());
  }
}

TEST_CASE("the first character of a file gives its format if its name does not") {
  CHECK(parse_schedule_file(one_rank_plan, "/dev/stdin").index() == 1);
  CHECK(parse_schedule_file(as_utf16(one_rank_plan), "x.txt").index() == 1);
  CHECK(parse_schedule_file(read_file(TUTTI_SOURCE "/tests/stored/schedule.xml", 1 << 20), "x.json")
            .index() == 0);
}

TEST_CASE("each error in a plan's file gives its line and its JSON path") {
  const std::vector<std::array<std::string, 3>> faults{
      {R"("copy")", R"("cpy")",
       "6: error: gpus[0].threadblocks[0].ops[1].name is 'cpy', which is not an operation that "
       "MSCCL++ loads\nhelp: did you mean 'copy'?"},
      {R"("inplace": false,)", "", R"(1: error: the file has no "inplace")"},
      {R"("gpus": [{"id": 0)", R"("gpus": [{"id": 1)",
       "2: error: gpus[0].id is 1, but must equal its position, 0"},
      {R"("o", "index": 0)", R"("o", "index": -1)",
       "7: error: gpus[0].threadblocks[0].ops[1].dst_buff[0].index must be a whole number from 0"},
      {R"("type": "o",)", R"("type": "o", "buffer_id": 0,)", "dst_buff[0] needs exactly one of"},
      {R"("type": "o",)", R"("type": "o", "type": "s",)", "dst_buff[0].type appears twice"},
      {R"({"name": "nop"})", R"({"name": "barrier"})", R"(ops[0] has no "barrier_id")"},
      {R"({"name": "nop"})",
       R"({"name": "pipeline", "iter_context": {"unit_size": 16, "num_chunks": 1}, "ops": [
          {"name": "pipeline", "iter_context": {"unit_size": 16, "num_chunks": 1}, "ops": []}]})",
       "6: error: gpus[0].threadblocks[0].ops[0].ops[0] is a pipeline, and pipelines do not nest"},
      {"]}]}]}]}\n", "]}]", "7: error: this is not JSON: unexpected end of input"},
      {R"("nop"},)", R"("nop"} {)",
       "5: error: this is not JSON: unexpected '{'; expected ']' (column 22)"},
      {"[],", std::string(1'000'000, '['), "3: error: values nest past the limit of 64"},
      {one_rank_plan, "", "1: error: this is not JSON: unexpected end of input"}};
  for (const auto& fault : faults)
    CHECK(error_of<UsageError>([&] { parse_plan(replaced(one_rank_plan, fault[0], fault[1])); }) ==
          Containing(fault[2]));
}

TEST_CASE("a plan's file that is past the limit is refused before it is read") {
  const TemporaryFolder folder;
  std::filesystem::resize_file(folder.write("x.json", "{"), limits::plan_bytes + 1);
  CHECK(error_of<UsageError>([&] { read_schedule_file(folder / "x.json"); }) ==
        Containing("x.json: error: the file is larger than the limit of 64 MiB"));
}

}  // namespace
}  // namespace tutti::test
