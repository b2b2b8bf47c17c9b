// The runtime's folders form layers, with no include cycle.
#include <tutti/tests/support/testing.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace tutti::test {
namespace {

/// A folder includes only itself and those of a lower layer. cpu and cuda share a layer.
const std::map<std::string, int> layers{{"common", 0},    {"driver", 1},    {"memory", 2},
                                        {"bootstrap", 3}, {"transport", 4}, {"cpu", 5},
                                        {"cuda", 5},      {"comm", 6}};

bool may_include(const std::string& folder, const std::string& header) {
  const std::string top = header.substr(0, header.find('/'));
  if (top == "dsl") return true;
  if (top == "tools" || top == "tests") return false;
  // Only comm calls the compiler, or knows the Communicator.
  if (top != "runtime") return folder == "comm" || header == "compiler/plan/execution_plan.h";
  if (header == "runtime/communicator.h" || header == "runtime/mpi.h") return folder == "comm";
  const std::string rest = header.substr(top.size() + 1);
  const std::string other = rest.substr(0, rest.find('/'));
  return other == rest || other == folder || layers.at(other) < layers.at(folder);
}

TEST_CASE("a folder of the runtime includes only those below it") {
  const std::string prefix = "#include <tutti/";
  int includes = 0;
  for (const auto& folder : std::filesystem::directory_iterator(TUTTI_SOURCE "/runtime")) {
    if (!folder.is_directory()) continue;
    const std::string name = folder.path().filename();
    REQUIRE_MESSAGE(layers.contains(name), name, " has no layer");
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
      if (entry.is_directory()) continue;
      std::ifstream file(entry.path());
      for (std::string line; std::getline(file, line);) {
        if (!line.starts_with(prefix)) continue;
        const std::string header = line.substr(prefix.size(), line.find('>') - prefix.size());
        CHECK_MESSAGE(may_include(name, header), entry.path().string(), " includes ", header);
        ++includes;
      }
    }
  }
  CHECK(includes > 100);
}

}  // namespace
}  // namespace tutti::test
