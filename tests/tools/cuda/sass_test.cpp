// What makes the kernels fast, as far as their machine code for sm_90 shows it. It needs cuobjdump
// and nvdisasm.
#include <tutti/runtime/cuda/device/kernel_args.h>
#include <tutti/tests/tools/command.h>

#include <algorithm>
#include <set>
#include <span>
#include <sstream>

namespace tutti::test {
namespace {

struct Instruction {
  int address = 0;
  std::string opcode;
  std::string operands;
  std::set<int> reads;  // General registers.
  std::set<int> writes;

  bool is(std::string_view start) const { return opcode.starts_with(start); }
};

using Code = std::span<const Instruction>;

/// "/*01c0*/ @!P2 LDG.E.128 R4, desc[UR10][R2.64+0x10] ;"
Instruction parse_instruction(const std::string& line) {
  Instruction result;
  std::istringstream words(line.substr(line.find("/*") + 2));
  std::string word;
  words >> std::hex >> result.address >> word >> result.opcode;
  if (result.opcode.starts_with('@')) words >> result.opcode;
  std::getline(words, result.operands, ';');

  const std::string& text = result.operands;
  const bool is_double = result.opcode == Containing(".64") || result.opcode == Containing("WIDE");
  const int width = result.opcode == Containing(".128") ? 4 : 1 + static_cast<int>(is_double);
  for (std::size_t at = text.find('R'); at != std::string::npos; at = text.find('R', at + 1)) {
    if (std::isalpha(text[at - 1]) != 0 || std::isdigit(text[at + 1]) == 0) continue;
    std::size_t digits = 0;
    const int first = std::stoi(text.substr(at + 1), &digits);
    const bool is_result = at == 1;
    const int count =
        is_result ? width : 1 + static_cast<int>(text.compare(at + 1 + digits, 3, ".64") == 0);
    for (int i = 0; i < count; ++i) (is_result ? result.writes : result.reads).insert(first + i);
  }
  return result;
}

std::string cuobjdump(const std::string& flags) {
  const Exit exit = Shell().script("PATH=$PATH:$(dirname '" TUTTI_CUOBJDUMP "') cuobjdump " +
                                   flags + " " TUTTI_BUILD "/libtutti.so");
  REQUIRE_MESSAGE(exit.status == 0, exit.out);
  return exit.out;
}

bool can_read_machine_code() {
  if (std::string_view(TUTTI_CUOBJDUMP).ends_with("NOTFOUND"))
    MESSAGE("SKIPPED: there is no cuobjdump");
  else if (std::string_view(TUTTI_CUDA_ARCHITECTURES) != "OFF")
    MESSAGE("SKIPPED: this build has its own list of GPUs");
  else
    return true;
  return false;
}

std::vector<Instruction> kernel_in(const std::string& listing, const std::string& name) {
  std::vector<Instruction> code;
  bool is_wanted = false;
  std::istringstream lines(listing);
  for (std::string line; std::getline(lines, line);) {
    if (line == Containing("Function :")) is_wanted = line == Containing(name);
    if (is_wanted && line == Containing(";")) code.push_back(parse_instruction(line));
  }
  REQUIRE_MESSAGE(!code.empty(), "there is no ", name);
  return code;
}

int count(Code code, std::string_view opcode) {
  return static_cast<int>(
      std::ranges::count_if(code, [&](const Instruction& any) { return any.is(opcode); }));
}

bool overlap(const std::set<int>& a, const std::set<int>& b) {
  return std::ranges::any_of(a, [&](int number) { return b.contains(number); });
}

/// The loads of that kind that are issued before any instruction uses the result of one.
int loads_in_flight(Code code, std::string_view opcode) {
  std::set<int> loaded;
  int loads = 0;
  for (const Instruction& instruction : code) {
    if (overlap(instruction.reads, loaded)) break;
    if (!instruction.is(opcode)) continue;
    loaded.insert(instruction.writes.begin(), instruction.writes.end());
    ++loads;
  }
  return loads;
}

/// The innermost loops that have both kinds of instruction.
std::vector<Code> loops_with(Code code, std::string_view load, std::string_view store) {
  std::vector<Code> loops;
  for (std::size_t last = 0; last < code.size(); ++last) {
    if (code[last].opcode != "BRA") continue;
    const int target =
        std::stoi(code[last].operands.substr(code[last].operands.rfind("0x")), nullptr, 16);
    if (target >= code[last].address) continue;
    const Code loop(std::ranges::lower_bound(code, target, {}, &Instruction::address),
                    code.begin() + last + 1);
    const bool is_outer = !loops.empty() && loops.back().front().address >= target;
    if (!is_outer && count(loop, load) > 0 && count(loop, store) > 0) loops.push_back(loop);
  }
  return loops;
}

/// The counters, the pools' addresses and the page are all requested before any of them is used.
void check_one_round_trip(Code kernel) {
  const auto page_load =
      std::ranges::find_if(kernel, [](const auto& any) { return any.is("LDG.E.128.STRONG.GPU"); });
  REQUIRE(page_load != kernel.end());
  const Code prologue(kernel.begin(), page_load + 1);
  CHECK(count(prologue, "BAR") == 0);
  CHECK(count(prologue, "LDG") >= 3);
  CHECK(loads_in_flight(prologue, "LDG") == count(prologue, "LDG"));
}

void check_bandwidth_loops(Code kernel) {
  constexpr std::string_view load = "LDG.E.128.STRONG.GPU";
  const std::vector<Code> loops = loops_with(kernel, load, "STG.E.128");
  CHECK(std::ssize(loops) > 7 * 10);  // For each number of sources, and each kind of reduction.
  int float_sums = 0;
  for (const Code loop : loops) {
    INFO("the loop at ", loop.front().address);
    // A division is a call or a reciprocal, and a branch on the type an indirect one.
    for (const char* slow : {"CALL", "MUFU", "BRX", "MEMBAR", "BAR"})
      CHECK_MESSAGE(count(loop, slow) == 0, slow);
    CHECK(std::ranges::none_of(
        loop, [](const auto& any) { return any.operands == Containing("TIMER"); }));
    CHECK(count(loop, "BRA") <= 4);
    CHECK(loads_in_flight(loop, load) >= 5);
    // For some other reductions, ptxas holds back up to three loads to save registers.
    const bool is_float_sum = count(loop, "FADD") + count(loop, "DADD") > 0;
    if (is_float_sum) CHECK(loads_in_flight(loop, load) >= count(loop, load) - 1);
    float_sums += is_float_sum ? 1 : 0;
  }
  CHECK(float_sums >= 7 * 4);
}

TEST_CASE("the machine code for sm_90 keeps the structure that was measured") {
  if (!can_read_machine_code()) return;
  const std::string listing = cuobjdump("-sass -arch sm_90");
  const std::vector<Instruction> simple = kernel_in(listing, "simple_kernel");
  const std::vector<Instruction> ll = kernel_in(listing, "ll_kernel");

  check_one_round_trip(simple);
  check_one_round_trip(ll);
  check_bandwidth_loops(simple);
  // A release is a fence and a store. There is one for the levels, the credits and a failure.
  CHECK(count(simple, "MEMBAR") <= 3);

  for (const char* fence : {"MEMBAR", "FENCE", "CCTL"}) CHECK_MESSAGE(count(ll, fence) == 0, fence);
  constexpr std::string_view poll = "LDG.E.128.STRONG.SYS";
  const auto first_poll = std::ranges::find_if(ll, [&](const auto& any) { return any.is(poll); });
  CHECK(loads_in_flight({first_poll, ll.end()}, poll) == cuda::max_sources);
}

TEST_CASE("each GPU that the toolkit knows gets native code, with no local memory") {
  if (!can_read_machine_code()) return;
  const std::string usage = cuobjdump("-res-usage");
  const std::string known = Shell().script("'" TUTTI_NVCC "' --list-gpu-code").out;
  for (const std::string gpu : {"sm_80", "sm_90", "sm_100", "sm_120"})
    if (known == Containing(gpu)) CHECK(usage == Containing("arch = " + gpu));

  int kernels = 0;
  std::istringstream lines(usage);
  for (std::string line; std::getline(lines, line);) {
    const std::size_t registers = line.find("REG:");
    if (registers == std::string::npos) continue;
    CHECK(std::stoi(line.substr(registers + 4)) <= cuda::max_registers);
    CHECK(line == Containing(" STACK:0 "));
    CHECK(line == Containing(" LOCAL:0 "));
    ++kernels;
  }
  CHECK(kernels > 0);
}

}  // namespace
}  // namespace tutti::test
