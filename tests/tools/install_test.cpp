// Tests `cmake --install`, and building a user's project against the installed tree.
#include <tutti/tests/tools/command.h>

namespace tutti::test {
namespace {

TEST_CASE("an installed tree is relocatable, for both the command and a CMake project") {
  Shell shell;
  shell.variables = {"CXX=" TUTTI_CXX, "SOURCE=" TUTTI_SOURCE};
  const auto step = [&](const std::string& line) {
    const CommandResult result = shell.script(line);
    REQUIRE_MESSAGE(result.status == 0, line, ": ", result.out);
    return result.out;
  };
  step(R"(cmake --install "$TUTTI" --prefix first && mv first 'a tree')");
  step(R"(cp -r "$SOURCE/tools/examples/own_project" "$SOURCE/programs/allreduce_ring.cpp" .)");

  CHECK(step("ldd 'a tree/bin/tutti'") == Containing("a tree/bin/../lib/libtutti.so"));
  step("'a tree/bin/tutti' compile allreduce_ring.cpp -o ring.xml");
  CHECK(step("'a tree/bin/tutti' run ring.xml --json") == Containing(R"("ok":true)"));

  step(
      R"(cmake -S own_project -B build -G Ninja "-DCMAKE_PREFIX_PATH=$PWD/a tree" && ninja -C build)");
  CHECK(step("build/own_project") == "the sum is 10\n");

  // The public headers include no internal header, and no third-party header except mpi.h.
  CHECK(step(R"(cd 'a tree/include' && grep -rhoP '^#include <\K.*\.h.*(?=>)' . | sort -u |
                while read -r header; do test -e "$header" || echo "$header"; done)") == "mpi.h\n");
}

}  // namespace
}  // namespace tutti::test
