// What emulation cannot see, read from the code that nvcc has put in the library.
#include <tutti/runtime/cuda/device/kernel_args.h>
#include <tutti/tests/tools/command.h>

#include <fstream>
#include <sstream>

namespace tutti::test {
namespace {

std::string read_ptx() {
  std::ifstream library(TUTTI_BUILD "/libtutti.so", std::ios::binary);
  for (std::string text; std::getline(library, text, '\0');)
    if (text == Containing(".address_size 64") && text == Containing("simple_kernel"))
      return text.substr(text.find(".version"));
  FAIL("the library has no PTX for later GPUs");
  return "";
}

std::string kernel_in(const std::string& ptx, const std::string& name) {
  for (std::size_t start = ptx.find(".entry"); start != std::string::npos;) {
    const std::size_t end = ptx.find(".entry", start + 1);
    if (ptx.substr(start, ptx.find('(', start) - start) == Containing(name))
      return ptx.substr(start, end - start);
    start = end;
  }
  FAIL("there is no ", name);
  return "";
}

/// Whether it has an instruction that starts so, and ends in any of those ways.
bool has(const std::string& kernel, std::string_view start,
         std::initializer_list<std::string_view> ends = {""}) {
  std::istringstream words(kernel);
  for (std::string word; words >> word;)
    for (const std::string_view end : ends)
      if (word.starts_with(start) && word.ends_with(end)) return true;
  return false;
}

TEST_CASE("the kernels order their accesses in the scope of the system") {
  const std::string ptx = read_ptx();
  for (const char* instruction : {"ld.acquire.sys", "st.release.sys"})
    CHECK_MESSAGE(has(kernel_in(ptx, "simple_kernel"), instruction), instruction);
  for (const char* access : {"ld.relaxed.sys", "st.relaxed.sys"})
    CHECK_MESSAGE(has(kernel_in(ptx, "ll_kernel"), access, {"v2.u64"}), access);
  for (const char* narrower :
       {"ld.acquire.gpu", "st.release.gpu", "ld.relaxed.gpu", "st.relaxed.gpu"})
    CHECK_MESSAGE(!has(ptx, narrower), narrower);
}

TEST_CASE("the copy loops move 128 bits at once") {
  const std::string ptx = read_ptx();
  for (const char* name : {"simple_kernel", "round_kernel"})
    for (const char* access : {"ld.", "st."})
      CHECK_MESSAGE(has(kernel_in(ptx, name), access, {"v4.u32", "v4.b32"}), name, " has no wide ",
                    access);
}

TEST_CASE("no kernel has a stand-alone fence, a read-modify-write, an incoherent load or a trap") {
  const std::string ptx = read_ptx();
  REQUIRE(has(ptx, "bar.red"));
  for (const char* instruction :
       {"fence", "membar", "atom", "red.", "ld.global.nc", "trap", "call"})
    CHECK_MESSAGE(!has(ptx, instruction), instruction);
}

TEST_CASE("every kernel keeps to its registers, and spills nothing") {
  const Shell shell;
  shell.write("kernel.ptx", read_ptx());
  const Exit exit = shell.script("'" TUTTI_PTXAS "' -v -arch sm_90 kernel.ptx");
  REQUIRE_MESSAGE(exit.status == 0, exit.out);
  int kernels = 0;
  std::istringstream lines(exit.out);
  for (std::string line; std::getline(lines, line);) {
    if (line == Containing("spill"))
      CHECK(line == Containing(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"));
    if (const std::size_t used = line.find("Used "); used != std::string::npos) {
      CHECK(std::stoi(line.substr(used + 5)) <= cuda::max_registers);
      ++kernels;
    }
  }
  CHECK(kernels > 0);
}

}  // namespace
}  // namespace tutti::test
