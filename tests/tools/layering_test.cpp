// Checks that includes between folders run one way, that each type has one definition, and that
// libtutti.so exports only its interface.
#include <tutti/tests/tools/command.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

namespace tutti::test {
namespace {

/// A file may include headers of its own layer and of earlier layers, with the exceptions in
/// `may_include`. A subfolder that is not listed belongs to the layer of its parent.
const std::vector<std::string> layers{"dsl/",
                                      "topologies/",
                                      "compiler/schedule/",
                                      "compiler/mscclpp/",
                                      "compiler/analysis/",
                                      "compiler/verify/",
                                      "compiler/passes/",
                                      "compiler/plan/",
                                      "compiler/verify/plan/",
                                      "compiler/verify/mscclpp/",
                                      "compiler/mscclpp/emit/",
                                      "compiler/",
                                      "compiler/simulate/",
                                      "compiler/synthesis/",
                                      "programs/",
                                      "runtime/",  // The public headers.
                                      "runtime/common/",
                                      "runtime/driver/",
                                      "runtime/memory/",
                                      "runtime/bootstrap/",
                                      "runtime/transport/",
                                      "runtime/p2p/",
                                      "runtime/transfer/",
                                      "runtime/cpu/",
                                      "runtime/cuda/",
                                      "runtime/comm/",
                                      "tools/workload/",
                                      "tools/checkpoint/",
                                      "tools/mpi_module/",
                                      "tools/",
                                      "tests/"};

/// Returns the position in `layers` of the longest folder that contains `path`.
std::ptrdiff_t layer_of(const std::string& path) {
  const auto matched = [&](const std::string& folder) {
    return path.starts_with(folder) ? folder.size() : 0;
  };
  const auto layer = std::ranges::max_element(layers, {}, matched);
  REQUIRE_MESSAGE(matched(*layer) > 0, path, " is in no layer");
  return layer - layers.begin();
}

bool may_include(const std::string& file, const std::string& header) {
  const std::string& from = layers[layer_of(file)];
  const std::string& to = layers[layer_of(header)];
  if (layer_of(header) > layer_of(file)) return false;
  const bool is_plan_type = header == "compiler/plan/execution_plan.h";

  // A verifier shares no logic with what it checks.
  if (from == "compiler/verify/plan/" && (to == "compiler/plan/" || to == "compiler/passes/"))
    return is_plan_type;
  if (from == "compiler/verify/mscclpp/" && (to == "compiler/plan/" || to == "compiler/passes/"))
    return false;
  if (from == "compiler/mscclpp/emit/" && to.starts_with("compiler/verify/")) return false;
  if (from == "compiler/passes/" && (to == "compiler/verify/" || to == "compiler/analysis/"))
    return false;

  // Within the runtime, only comm/ calls the compiler or knows the Communicator.
  if (!from.starts_with("runtime/") || from == "runtime/" || from == "runtime/comm/") return true;
  if (from == "runtime/cuda/" && to == "runtime/cpu/") return false;
  if (header == "runtime/communicator.h" || header == "runtime/mpi.h") return false;
  return to == "dsl/" || to.starts_with("runtime/") || is_plan_type;
}

TEST_CASE("a folder includes only the layers below it") {
  CHECK(!may_include("compiler/analysis/a.cpp", "compiler/verify/b.h"));
  CHECK(!may_include("compiler/verify/plan/a.cpp", "compiler/plan/op_graph.h"));
  CHECK(!may_include("runtime/cuda/device/a.h", "runtime/cpu/b.h"));

  const std::string prefix = "#include <tutti/";
  for (const char* top : {"dsl", "topologies", "compiler", "programs", "runtime", "tools"}) {
    int includes = 0;
    const std::filesystem::path root = TUTTI_SOURCE;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root / top)) {
      const std::string extension = entry.path().extension();
      if (extension != ".h" && extension != ".cpp" && extension != ".cu") continue;
      const std::string file = entry.path().lexically_relative(root);
      std::ifstream lines(entry.path());
      for (std::string line; std::getline(lines, line);) {
        if (!line.starts_with(prefix)) continue;
        const std::string header = line.substr(prefix.size(), line.find('>') - prefix.size());
        CHECK_MESSAGE(may_include(file, header), file, " includes ", header);
        ++includes;
      }
    }
    CHECK_MESSAGE(includes > 0, top);
  }
}

// Two types with one name violate the one-definition rule. The linker reports no error, and merges
// their inline functions and template instantiations.
TEST_CASE("no two files define a type with the same qualified name") {
  Shell shell;
  shell.variables = {"SOURCE=" TUTTI_SOURCE};
  // Prints each definition at namespace scope. An anonymous namespace is named after its file.
  const CommandResult definitions = shell.script(R"script(
      cd "$SOURCE" && find dsl topologies compiler programs runtime tools tests \
          -path tests/released -prune -o -regex '.*[.]\(h\|cpp\|cu\)' -print | xargs awk '
        FNR == 1 { depth = 0 }
        /^namespace .*[{]$/ { scope[depth + 1] = scope[depth] (NF == 2 ? FILENAME : $2) "::"; ++depth }
        /^}  .. namespace/ { --depth }
        /^(struct|class|union|enum) [^<]*[{]/ { sub(/( final)? [:{].*/, ""); print scope[depth] $NF }')script");
  REQUIRE_MESSAGE(definitions.status == 0, definitions.out);

  std::set<std::string> names;
  std::istringstream lines(definitions.out);
  for (std::string name; lines >> name;)
    CHECK_MESSAGE(names.insert(name).second, name, " is defined twice");
  CHECK(names.contains("tutti::Communicator"));
  CHECK(names.contains("tutti::cuda::KernelArgs"));
}

TEST_CASE("the shared library exports only the classes and functions that are marked for it") {
  Shell shell;
  shell.variables = {"SOURCE=" TUTTI_SOURCE};
  const auto words_of = [&](const std::string& script) {
    const CommandResult result = shell.script(script);
    REQUIRE_MESSAGE(result.status == 0, result.out);
    std::istringstream words(result.out);
    return std::set<std::string>(std::istream_iterator<std::string>(words), {});
  };
  const std::set<std::string> marked = words_of(
      R"(cd "$SOURCE" && grep -rhzoP --include='*.h' '(class|struct) TUTTI_\w*API \K\w+|(\n|\]\] )TUTTI_\w*API [^(]*\s\K\w+(?=\()' \
           dsl topologies compiler programs runtime | tr '\0' '\n')");
  // Each symbol is reduced to its outermost class or function, without tutti's namespaces.
  const std::set<std::string> exported = words_of(
      R"(nm --dynamic --defined-only --demangle "$TUTTI/libtutti.so" | cut -d ' ' -f 3- |
           sed -E 's/^[a-z ]+ tutti::/tutti::/; s/^tutti::(cuda::|nccl::)?(\w+).*/\2/')");

  CHECK(exported.contains("Communicator"));
  CHECK(!exported.contains("ShmBootstrap"));
  for (const std::string& name : exported) CHECK_MESSAGE(marked.contains(name), name);
}

}  // namespace
}  // namespace tutti::test
