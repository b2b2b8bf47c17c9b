// Tests `tutti compile` on a user's C++ file: building, caching, crash reports and progress.
#include <tutti/dsl/support/files.h>
#include <tutti/tests/tools/command.h>

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>

namespace tutti::test {
namespace {

/// Returns the source of a broadcast program, with `body` at line 6.
std::string program_with(const std::string& body) {
  return replaced(R"(#include <tutti/programs/prelude.h>
#include <cstdio>
using namespace tutti;
static Program mine(const Topology& topology, const Params& params) {
  Program p(broadcast({.ranks = topology.ranks(), .in_place = true}));
  BODY
  for (int rank = 1; rank < topology.ranks(); ++rank) p.input().chunk(0, 0).send({.to = rank});
  return p;
}
TUTTI_PROGRAM(mine, "Mine", {"way", 0, "Which"});
)",
                  "BODY", body);
}

TEST_CASE("a copy of a library program compiles to the same bytes, whatever its path") {
  const Shell shell;
  const std::string folder = R"(a b'c"d;$(e)#f:g)";
  create_folder(shell / folder);
  const std::string path = folder + "/allreduce_ring.cpp";
  shell.write(path, read_file(TUTTI_SOURCE "/programs/allreduce_ring.cpp", 1 << 20));
  const auto compile = [&](const std::string& program) {
    return shell.tutti(
        {"compile", program, "in_place=false", "--topology", "ndv2", "--instances", "2"});
  };
  CHECK(compile(path).status == 0);
  CHECK(compile(path).out == compile("allreduce_ring").out);
}

TEST_CASE("a file is built again only when it, an include or the compiler has changed") {
  Shell shell;
  std::filesystem::permissions(
      shell.write("my c++", "#!/bin/sh\nprintf x >> builds\nexec c++ \"$@\"\n"),
      std::filesystem::perms::owner_all);
  shell.variables = {"CXX=./my c++"};
  const std::string source =
      program_with("p.defaults({.instances =\n#include \"my $#:header.h\"\n});");
  const auto compile = [&](const char* instances) {
    shell.write("my file.cpp", source);
    shell.write("my $#:header.h", instances);
    CHECK(shell.tutti({"compile", "my file.cpp"}).out ==
          Containing(std::string("nchannels=\"") + instances));
    return shell.read("builds").size();
  };
  CHECK(compile("2") == 1);
  CHECK(compile("2") == 1);
  CHECK(compile("3") == 2);
  CHECK(compile("2") == 2);
  shell.variables.emplace_back("CXXFLAGS=-DOTHER");
  CHECK(compile("2") == 3);

  // Without a usable cache folder, every run rebuilds.
  shell.variables.emplace_back("XDG_CACHE_HOME=/dev/null");
  CHECK(compile("2") == 4);
  CHECK(compile("2") == 5);
}

TEST_CASE(
    "when a program crashes, throws or exits, the error says how and where, and no file is left") {
  const Shell shell;
  shell.write("my.cpp", program_with(R"(std::vector<int> empty;
  int* volatile nowhere = nullptr;
  const auto endless = [](auto& self) -> int { return self(self) + 1; };
  std::printf("hello ");
  switch (params.integer("way")) {
    case 1: *nowhere = 1; break;
    case 2: empty[3] = 1; break;
    case 3: throw std::runtime_error("no good");
    case 4: throw 7;
    case 5: std::exit(0);
    case 6: endless(endless); break;
    case 7: require(false, "not today"); break;
    case 8: p.input().chunk(1, 0); break;
    case 9: return p;
  })"));
  const std::array errors{
      "hello my.cpp:11: error: the program crashed with SIGSEGV",
      "my.cpp:12: error: the program crashed with SIGABRT",
      "my.cpp:13: error: the program threw std::runtime_error: no good\n",
      "my.cpp:14: error: the program threw int\n",
      "my.cpp: error: the program exited with status 0, and returned no Program",
      "my.cpp:8: error: the program crashed with SIGSEGV",
      "my.cpp:17: error: not today\n",
      "my.cpp:18: error: rank 1 input[0] is uninitialized",
      "my.cpp:5: error: rank 1 output[0] must hold input[0] of rank 0"};
  for (int way = 1; const char* error : errors) {
    const CommandResult result =
        shell.tutti({"compile", "my.cpp", "way=" + std::to_string(way++), "-o", "x.xml"});
    CHECK(result.err == Containing(error));
    CHECK(result.status == 1);
  }
  CHECK(shell.list() == "my.cpp ");
  CHECK(shell.tutti({"compile", "my.cpp", "wax=1"}).status == 2);
  CHECK(shell.tutti({"compile", "my.cpp"}).out.starts_with("<algo name=\"mine\""));
}

TEST_CASE("the compiler's errors pass through") {
  Shell shell;
  shell.write("my.cpp", program_with("undeclared();"));
  const CommandResult rejected = shell.tutti({"compile", "my.cpp"});
  CHECK(rejected.status == 1);
  CHECK(rejected.err == Containing("my.cpp:6:3: error: "));
  CHECK(rejected.err.ends_with(" could not build it\n"));

  CHECK(shell.tutti({"compile", "absent.cpp"}).status == 2);
  CHECK(shell.tutti({"compile", "ring.txt"}).err == Containing("ends in .cpp or .py"));
  shell.variables = {"CXX=no-such-compiler -O2"};
  const CommandResult missing_compiler = shell.tutti({"compile", "my.cpp"});
  CHECK(missing_compiler.status == 3);
  CHECK(missing_compiler.err.starts_with(
      "error: cannot run 'no-such-compiler': No such file or directory"));
}

// tests/python/test_compiler_command.py has the cases that need the Python package.
TEST_CASE("a Python file needs an interpreter, which gets the command's arguments") {
  Shell shell;
  shell.variables = {"TUTTI_PYTHON_EXECUTABLE=./my python"};
  const CommandResult missing = shell.tutti({"compile", "my.py"});
  CHECK(missing.status == 3);
  CHECK(
      missing.err.starts_with("error: cannot run './my python': No such file or directory\n"
                              "help: install tutti's Python package"));

  std::filesystem::permissions(
      shell.write("my python", "#!/bin/sh\nshift 3\nprintf '[%s]' \"$@\"\nexit 1\n"),
      std::filesystem::perms::owner_all);
  const CommandResult result = shell.tutti({"compile", "my file.py", "-o", "$x"});
  CHECK(result.out == "[compile][my file.py][-o][$x]");
  CHECK(result.status == 1);
}

TEST_CASE("a file with no program, or with several, says so") {
  const Shell shell;
  shell.write("none.cpp", "");
  CHECK(shell.tutti({"compile", "none.cpp"}).err == Containing("the file registers no program"));
  shell.write("two.cpp",
              program_with("") + "auto* other = mine;\nTUTTI_PROGRAM(other, \"Other\");");
  CHECK(shell.tutti({"compile", "two.cpp"}).err ==
        Containing("several programs: mine, other\nhelp: choose one with --entry"));
  CHECK(shell.tutti({"compile", "two.cpp", "--entry", "other"})
            .out.starts_with("<algo name=\"other\""));
}

TEST_CASE("progress is shown only on a terminal") {
  Shell shell;
  shell.variables = {"TERM=xterm"};
  shell.write("slow.cpp", program_with("usleep(900'000);").insert(0, "#include <unistd.h>\n"));
  CHECK(shell.tutti({"compile", "slow.cpp", "-o", "x.xml"}).err.find('\r') == std::string::npos);

  const int terminal = ::posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
  std::array<char, 4096> text{};
  REQUIRE(::unlockpt(terminal) == 0);
  REQUIRE(::ptsname_r(terminal, text.data(), text.size()) == 0);
  CHECK(shell.tutti({"compile", "slow.cpp", "-o", "x.xml"}, "", text.data()).status == 0);
  std::string shown;
  for (ssize_t size = 0; (size = ::read(terminal, text.data(), text.size())) > 0;)
    shown.append(text.data(), size);
  ::close(terminal);
  CHECK(shown == Containing(" s: recording mine"));
  CHECK(shown == Containing("\r\x1b[K\x1b[?7l\x1b[?7h\rwarning: "));  // Erased before warnings.
}

}  // namespace
}  // namespace tutti::test
