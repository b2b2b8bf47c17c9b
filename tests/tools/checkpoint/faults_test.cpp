// Tests that `tutti reshard-checkpoint` explains each fault, and then leaves everything as it was.
#include <tutti/tests/tools/checkpoint/safetensors_file.h>

#include <fmt/core.h>

#include <csignal>
#include <filesystem>

namespace tutti::test {
namespace {

void check_refused(const Shell& shell, const std::string& arguments, const std::string& error) {
  const std::string before = shell.list();
  const CommandResult result = reshard_checkpoint(shell, arguments);
  CHECK_MESSAGE(result.status == 2, error);
  CHECK(result.out == Containing(error));
  CHECK(shell.list() == before);
}

std::string bytes_entry(const std::string& name, int start, int end) {
  return fmt::format(R"("{}":{{"dtype":"U8","shape":[{}],"data_offsets":[{},{}]}})", name,
                     end - start, start, end);
}

TEST_CASE("a damaged safetensors file is an error that names the cause") {
  const std::string a = bytes_entry("a", 0, 2);
  const auto file = [](const std::string& members, const std::string& data = "xy") {
    return with_header("{" + members + "}", data);
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {"abc", "the file has 3 bytes, which is too short"},
      {std::string(16, '\xff'), "its header would have 18446744073709551615 bytes"},
      {file(a).substr(0, 20), "it has 20 bytes, but its header alone has 64"},
      {file(a, "x"), "it has 65 bytes, but its header describes 66"},
      {file(a, "xyz"), "the file has 1 byte after its last tensor"},
      {file(bytes_entry("a", 1, 2)), "'a' starts at offset 1, after a gap of 1 byte"},
      {file(a + "," + bytes_entry("b", 1, 2)), "'b' starts at offset 1, and overlaps 'a'"},
      {file(a + "," + a), "a appears twice"},
      {file(bytes_entry("\xff", 0, 2)), "ill-formed UTF-8"},
      {file(a + "/**/"), "it has a comment"},
      {file(replaced(a, "U8", "U7")), "a.dtype is the unknown type 'U7'"},
      {file(replaced(a, "[2]", "[3]")), "takes 3 bytes, but its offsets are 0 and 2"},
      {file(replaced(a, "[2]", "[4294967296,4294967296]")), "which is too large"},
      {file(replaced(replaced(a, "U8", "F4"), "[2]", "[3]")), "not a whole number of bytes"},
      {file(R"("__metadata__":{"k":1},)" + a), "__metadata__.k must be a string"},
      {file(bytes_entry(R"(\u001b[2J\u009b\n)", 1, 2)), R"('\u001b[2J\u009b\u000a' starts at)"}};
  const Shell shell;
  for (const auto& [bytes, error] : cases) {
    shell.write("bad.safetensors", bytes);
    const CommandResult result =
        shell.tutti({"reshard-checkpoint", "bad.safetensors", "-o", "out.safetensors"});
    CHECK(result.status == 2);
    CHECK(result.err.starts_with("bad.safetensors: error: "));
    CHECK(result.err == Containing(error));
  }
  CHECK(shell.list() == "bad.safetensors ");
}

TEST_CASE("a checkpoint's missing or misplaced shard is an error") {
  const Shell shell;
  shell.write("one.safetensors", safetensors_file({{"w", "U8", {3}, "abc"}}));
  converted(shell, "one.safetensors -o a --mesh 3 --rule 'w=S(0)'");
  const std::string first = shell.read(rank_file("a", 0));
  std::filesystem::remove(shell / rank_file("a", 1));
  check_refused(shell, "a -o b",
                "a: error: the checkpoint is for mesh 3, but has no file for rank 1");
  shell.write(rank_file("a", 1), first);
  check_refused(shell, "a -o b", "the file is for rank 0, and so is a/rank-00000.safetensors");
  shell.write(rank_file("a", 1), shell.read("one.safetensors"));
  check_refused(shell, "a -o b", "does not record the same layouts as a/rank-00000.safetensors");
  shell.write(rank_file("a", 0), replaced(first, R"(version\":1)", R"(version\":2)"));
  check_refused(shell, "a -o b", "version is 2, but this release reads only 1");

  shell.write("set/x.safetensors", shell.read("one.safetensors"));
  for (const auto& [map, error] :
       {std::pair{R"("w":"y.safetensors")", "names 'y.safetensors', which the folder lacks"},
        {R"("w":"../one.safetensors")", "not the name of a file in the same folder"},
        {R"("w":"x.safetensors","v":"x.safetensors")",
         "puts 'v' in x.safetensors, but that file"}}) {
    shell.write("set/model.safetensors.index.json", fmt::format(R"({{"weight_map":{{{}}}}})", map));
    check_refused(shell, "set -o b", error);
  }
}

TEST_CASE("a converted checkpoint replaces only an earlier output") {
  const Shell shell;
  const std::string input = safetensors_file({{"w", "U8", {3}, "abc"}});
  shell.write("in/m.safetensors", input);
  converted(shell, "in -o out --mesh 3 --rule w=R");
  converted(shell, "in -o out/ --mesh 1 --rule w=R");
  CHECK(shell.list("out") == ".tutti-files rank-00000.safetensors ");
  CHECK(shell.list() == "in out ");

  check_refused(shell, "out -o out", "the output would replace the input 'out'");
  check_refused(shell, "in -o in/sub", "the output would be inside the input 'in'");
  check_refused(shell, "in/m.safetensors -o in/../in/m.safetensors", "would replace the input");
  shell.script("mkdir links && ln -s ../out/rank-00000.safetensors links");
  check_refused(shell, "links -o out", "would replace the input 'links/rank-00000.safetensors'");
  check_refused(shell, "out -o in", "the folder has 'm.safetensors', which tutti did not write");
  shell.write("out/config.json", "{}");
  check_refused(shell, "in -o out", "the folder has 'config.json', which tutti did not write");
  CHECK(shell.read("in/m.safetensors") == input);
}

TEST_CASE("a full disk or a signal leaves an earlier checkpoint whole") {
  const Shell shell;
  shell.write("small.safetensors", safetensors_file({{"w", "U8", {3}, "abc"}}));
  converted(shell, "small.safetensors -o out --mesh 1 --rule w=R");
  const std::string earlier = shell.read(rank_file("out", 0));

  // The files are sparse, and comparing these 128 GiB of replicas would take many seconds.
  constexpr int bytes = 256 << 20;
  const std::string header = with_header("{" + bytes_entry("w", 0, bytes) + "}", "");
  const std::string large = shell.write("in/0.safetensors", header);
  std::filesystem::resize_file(large, header.size() + bytes);
  for (int rank = 1; rank < 512; ++rank)
    std::filesystem::create_hard_link(large, shell / fmt::format("in/{}.safetensors", rank));
  const std::string command =
      "tutti reshard-checkpoint in -o out --from-mesh 512 --from-rule w=R --mesh 1 --rule w=R";

  const CommandResult full = shell.script("ulimit -f 64; " + command);
  CHECK(full.status == 3);
  CHECK(full.out == "out/rank-00000.safetensors: error: cannot write: File too large\n");
  for (const int signal : {SIGINT, SIGTERM}) {
    const CommandResult result = shell.script(fmt::format(
        "env --default-signal {} & until compgen -G '.tutti-*/*' >/dev/null || ! kill -0 $!; do "
        "sleep 0.01; done; kill -{} $!; wait $!",
        command, signal));
    CHECK(result.status == 128 + signal);
    CHECK(result.out == Containing("out: error: interrupted by a signal, so nothing was written"));
  }
  CHECK(shell.list() == "in out small.safetensors ");
  CHECK(shell.read(rank_file("out", 0)) == earlier);
}

}  // namespace
}  // namespace tutti::test
