// Checks properties of every kernel that fake CUDA cannot see, by reading the PTX that nvcc
// embedded in the library. The checks do not depend on the kernels' names or number.
#include <tutti/runtime/cuda/device/kernel_args.h>
#include <tutti/tests/tools/command.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <set>
#include <sstream>

namespace tutti::test {
namespace {

/// An opcode with its qualifiers, such as "ld.acquire.sys.global.b64".
struct PtxOpcode {
  std::string text;

  bool operator<(const PtxOpcode& other) const { return text < other.text; }

  /// Returns whether any of `names` is one of the parts between the dots.
  bool has(std::initializer_list<std::string_view> names) const {
    return std::ranges::any_of(names, [&](std::string_view name) {
      return "." + text + "." == Containing("." + std::string(name) + ".");
    });
  }

  /// Returns whether this is a load or a store that may access global memory.
  bool is_global_access() const {
    return has({"ld", "st"}) && !has({"shared", "shared::cta", "param", "local", "const"});
  }

  /// Returns the size of a load or a store in bits, from its vector length and its type.
  int bits() const {
    const int type_bits = std::stoi(text.substr(text.find_last_not_of("0123456789") + 1));
    for (const int elements : {2, 4, 8})
      if (has({"v" + std::to_string(elements)})) return elements * type_bits;
    return type_bits;
  }
};

struct PtxKernel {
  std::string name;
  std::set<PtxOpcode> opcodes{};

  /// Returns whether a global `operation`, "ld" or "st", satisfies `predicate`.
  bool has_access(std::string_view operation,
                  const std::function<bool(const PtxOpcode&)>& predicate) const {
    return std::ranges::any_of(opcodes, [&](const PtxOpcode& opcode) {
      return opcode.is_global_access() && opcode.has({operation}) && predicate(opcode);
    });
  }
};

/// Returns the text of each PTX module in the library. Fails the test if there is none.
std::vector<std::string> read_ptx_modules() {
  std::vector<std::string> modules;
  std::ifstream library(TUTTI_BUILD "/libtutti.so", std::ios::binary);
  for (std::string text; std::getline(library, text, '\0');)
    if (text == Containing(".address_size 64") && text == Containing(".entry"))
      modules.push_back(text.substr(text.find(".version")));
  REQUIRE_MESSAGE(!modules.empty(), "the library has no PTX for later GPUs");
  return modules;
}

/// Returns the kernels of one module. A kernel that makes calls also gets the opcodes of all the
/// module's device functions.
std::vector<PtxKernel> parse_ptx_kernels(const std::string& ptx) {
  std::vector<PtxKernel> kernels;
  std::set<PtxOpcode> in_functions;
  bool is_in_kernel = false;
  std::istringstream words(ptx);
  for (std::string word; words >> word;) {
    if (word == "//") {
      std::getline(words, word);
    } else if (word == ".entry" && words >> word) {
      kernels.push_back({word.substr(0, word.find('('))});
      is_in_kernel = true;
    } else if (word == ".func") {
      is_in_kernel = false;
    } else if (word[0] >= 'a' && word[0] <= 'z') {  // Registers start with %, and labels with $.
      (is_in_kernel ? kernels.back().opcodes : in_functions)
          .insert(PtxOpcode{word.substr(0, word.find(';'))});
    }
  }
  const auto is_call = [](const PtxOpcode& opcode) { return opcode.has({"call"}); };
  for (PtxKernel& kernel : kernels)
    if (std::ranges::any_of(kernel.opcodes, is_call))
      kernel.opcodes.insert(in_functions.begin(), in_functions.end());
  return kernels;
}

/// Returns every kernel in the library. Fails the test if there is none.
std::vector<PtxKernel> read_ptx_kernels() {
  std::vector<PtxKernel> kernels;
  for (const std::string& ptx : read_ptx_modules())
    std::ranges::move(parse_ptx_kernels(ptx), std::back_inserter(kernels));
  REQUIRE(!kernels.empty());
  return kernels;
}

// Only system scope orders accesses between GPUs. Fake CUDA ignores scopes, so it cannot test this.
TEST_CASE("every atomic load and store of global memory has system scope") {
  bool has_acquire = false;
  bool has_release = false;
  for (const PtxKernel& kernel : read_ptx_kernels())
    for (const PtxOpcode& opcode : kernel.opcodes) {
      if (opcode.is_global_access() && opcode.has({"relaxed", "acquire", "release"}))
        CHECK_MESSAGE(opcode.has({"sys"}), kernel.name, ": ", opcode.text);
      // The ordering may come from a load, a store, a read-modify-write or a fence.
      if (!opcode.has({"sys"})) continue;
      has_acquire |= opcode.has({"acquire", "acq_rel", "fence", "membar"});
      has_release |= opcode.has({"release", "acq_rel", "fence", "membar"});
    }
  CHECK(has_acquire);
  CHECK(has_release);
}

// Only a kernel that moves the user's elements needs 8-bit or 16-bit loads and stores.
TEST_CASE("every kernel that moves user data has 128-bit loads and stores") {
  const auto is_narrow = [](const PtxOpcode& opcode) { return opcode.bits() <= 16; };
  const auto is_wide = [](const PtxOpcode& opcode) { return opcode.bits() >= 128; };
  int checked = 0;
  for (const PtxKernel& kernel : read_ptx_kernels()) {
    if (!kernel.has_access("ld", is_narrow) || !kernel.has_access("st", is_narrow)) continue;
    CHECK_MESSAGE(kernel.has_access("ld", is_wide), kernel.name);
    CHECK_MESSAGE(kernel.has_access("st", is_wide), kernel.name);
    ++checked;
  }
  CHECK(checked > 0);
}

// ld.global.nc may miss a write by a peer, and return stale data. A trap would destroy the CUDA
// context of the whole process.
TEST_CASE("no kernel has a non-coherent load or a trap") {
  for (const PtxKernel& kernel : read_ptx_kernels()) {
    REQUIRE_MESSAGE(!kernel.opcodes.empty(), kernel.name);
    for (const PtxOpcode& opcode : kernel.opcodes)
      CHECK_MESSAGE(!opcode.has({"nc", "trap"}), kernel.name, ": ", opcode.text);
  }
}

/// Assembles a module, and checks the resource usage that ptxas reports for each kernel.
void check_register_usage(const std::string& ptx) {
  const Shell shell;
  shell.write("kernel.ptx", ptx);
  const CommandResult result = shell.script("'" TUTTI_PTXAS "' -v -arch sm_90 kernel.ptx");
  REQUIRE_MESSAGE(result.status == 0, result.out);
  std::size_t spill_reports = 0;
  std::size_t register_reports = 0;
  std::istringstream lines(result.out);
  for (std::string line; std::getline(lines, line);) {
    if (line == Containing("spill")) {
      CHECK(line == Containing(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"));
      ++spill_reports;
    }
    if (const std::size_t used = line.find("Used "); used != std::string::npos) {
      CHECK(std::stoi(line.substr(used + 5)) <= cuda::max_registers);
      ++register_reports;
    }
  }
  const std::size_t kernels = parse_ptx_kernels(ptx).size();
  CHECK(register_reports >= kernels);
  CHECK(spill_reports >= kernels);
}

TEST_CASE("every kernel stays within the register limit, and spills nothing") {
  for (const std::string& ptx : read_ptx_modules()) check_register_usage(ptx);
}

}  // namespace
}  // namespace tutti::test
