// Follows pages of the manual as a reader would. A block whose fence names a file, as "```cpp
// ring.cpp" does, is saved. In a "console" block each "$ " line is run, and must print the lines
// under it; "..." stands for any lines.
#include <tutti/dsl/support/files.h>
#include <tutti/tests/tools/command.h>

#include <sstream>

namespace tutti::test {
namespace {

void check_command(const Shell& shell, const std::string& command, const std::string& expected) {
  INFO(command);
  const Exit exit = shell.script(command);
  CHECK((exit.status != 0) == (expected.find("error: ") != std::string::npos));
  const std::size_t gap = expected.find("...\n");
  if (gap == std::string::npos) {
    CHECK(exit.out == expected);
  } else {
    const std::string end = expected.substr(gap + 4);
    CHECK(exit.out.substr(0, gap) == expected.substr(0, gap));
    CHECK(exit.out.substr(exit.out.size() - std::min(exit.out.size(), end.size())) == end);
  }
}

/// Returns the number of commands.
int follow(const std::string& page) {
  const Shell shell;
  std::istringstream lines(read_file(TUTTI_SOURCE "/docs/" + page, 1 << 20));
  int commands = 0;
  for (std::string fence; std::getline(lines, fence);) {
    if (!fence.starts_with("```")) continue;
    std::string block;
    for (std::string line; std::getline(lines, line) && line != "```";) block += line + "\n";
    if (const std::size_t space = fence.find(' '); space != std::string::npos)
      shell.write(fence.substr(space + 1), block);
    for (std::size_t at = 0; fence == "```console" && at < block.size(); ++commands) {
      const std::size_t output = block.find('\n', at) + 1;
      const std::size_t next = std::min(block.find("\n$ ", at), block.size() - 1) + 1;
      check_command(shell, block.substr(at + 2, output - at - 3),
                    block.substr(output, next - output));
      at = next;
    }
  }
  return commands;
}

TEST_CASE("the tutorial works as it is written") { CHECK(follow("tutorial.md") >= 10); }

TEST_CASE("the page on topologies works as it is written") { CHECK(follow("topologies.md") >= 3); }

TEST_CASE("the page on synthesis works as it is written") { CHECK(follow("synthesis.md") >= 4); }

TEST_CASE("the page on resharding works as it is written") { CHECK(follow("reshard.md") >= 6); }

TEST_CASE("the page on the communicator works as it is written") {
  CHECK(follow("communicator.md") >= 2);
}

TEST_CASE("the page on execution plans works as it is written") {
  CHECK(follow("execution-plan.md") >= 3);
}

TEST_CASE("the page on MSCCLang works as it is written") { CHECK(follow("from-mscclang.md") >= 1); }

}  // namespace
}  // namespace tutti::test
