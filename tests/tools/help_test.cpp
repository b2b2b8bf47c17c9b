// Tests `tutti --help` and `tutti --version`.
#include <tutti/dsl/support/files.h>
#include <tutti/tests/tools/checkpoint/safetensors_file.h>

#include <sstream>

namespace tutti::test {
namespace {

/// Returns the lines after `heading` that are indented by exactly two spaces, without the indent.
std::vector<std::string> lines_under(const std::string& text, const std::string& heading) {
  std::istringstream lines(text.substr(text.find(heading + "\n") + heading.size() + 1));
  std::vector<std::string> found;
  for (std::string line; std::getline(lines, line) && line.starts_with("  ");)
    if (line[2] != ' ') found.push_back(line.substr(2));
  return found;
}

TEST_CASE("every command's help has examples, and they work") {
  const Shell shell;
  shell.write("my.cpp", read_file(TUTTI_SOURCE "/programs/allreduce_ring.cpp", 1 << 20));
  shell.write("model.safetensors", safetensors_file({{"fc.weight", "U8", {2, 2}, "abcd"}}));
  const std::vector<std::string> commands =
      lines_under(shell.tutti({"--help"}).out, "Subcommands:");
  CHECK(commands.size() == 15);
  for (const std::string& line : commands) {
    const std::string command = line.substr(0, line.find(' '));
    const std::vector<std::string> examples =
        lines_under(shell.tutti({command, "--help"}).out, "Examples:");
    CHECK_MESSAGE(!examples.empty(), command);
    for (const std::string& example : examples) {
      const CommandResult result = shell.script(example);
      CHECK_MESSAGE(result.status == 0, example, ": ", result.out);
    }
  }
}

TEST_CASE("--version prints the version in CMakeLists.txt") {
  const std::string printed = Shell().tutti({"--version"}).out;
  REQUIRE(printed.starts_with("tutti "));
  CHECK(read_file(TUTTI_SOURCE "/CMakeLists.txt", 1 << 20) ==
        Containing("project(tutti VERSION " + printed.substr(6, printed.size() - 7) + " "));
}

}  // namespace
}  // namespace tutti::test
