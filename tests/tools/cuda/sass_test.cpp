// Checks performance properties of every kernel's machine code (SASS). The checks do not depend on
// the kernels' names or number. They need cuobjdump and nvdisasm.
#include <tutti/runtime/cuda/device/kernel_args.h>
#include <tutti/tests/tools/command.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <sstream>

namespace tutti::test {
namespace {

struct SassInstruction {
  int address = 0;
  std::string opcode;
  std::string operands;
  std::set<int> reads;  // Numbers of general-purpose registers.
  std::set<int> writes;

  // "Wide" means a 128-bit access to global memory.
  bool is_wide_load() const { return opcode.starts_with("LDG") && opcode == Containing(".128"); }
  bool is_wide_store() const { return opcode.starts_with("STG") && opcode == Containing(".128"); }
};

using SassCode = std::span<const SassInstruction>;

/// Parses a line such as "/*01c0*/ @!P2 LDG.E.128 R4, desc[UR10][R2.64+0x10] ;".
SassInstruction parse_sass_instruction(const std::string& line) {
  SassInstruction result;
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
  const CommandResult result =
      Shell().script("PATH=$PATH:$(dirname '" TUTTI_CUOBJDUMP "') cuobjdump " + flags +
                     " " TUTTI_BUILD "/libtutti.so");
  REQUIRE_MESSAGE(result.status == 0, result.out);
  return result.out;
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

/// Returns the instructions of each function in a listing, keyed by the function's name.
std::map<std::string, std::vector<SassInstruction>> parse_sass_functions(
    const std::string& listing) {
  std::map<std::string, std::vector<SassInstruction>> functions;
  std::vector<SassInstruction>* current = nullptr;
  std::istringstream lines(listing);
  for (std::string line; std::getline(lines, line);) {
    if (line == Containing("Function :")) {
      current = &functions[line.substr(line.find(':') + 2)];
      current->clear();
    }
    if (current != nullptr && line == Containing(";"))
      current->push_back(parse_sass_instruction(line));
  }
  return functions;
}

int count_wide_loads(SassCode code) {
  return static_cast<int>(std::ranges::count_if(code, &SassInstruction::is_wide_load));
}

/// Returns how many wide loads are issued before any instruction uses the result of one.
int wide_loads_in_flight(SassCode code) {
  std::set<int> loaded;
  int loads = 0;
  for (const SassInstruction& instruction : code) {
    if (std::ranges::any_of(instruction.reads, [&](int reg) { return loaded.contains(reg); }))
      break;
    if (!instruction.is_wide_load()) continue;
    loaded.insert(instruction.writes.begin(), instruction.writes.end());
    ++loads;
  }
  return loads;
}

/// Returns the innermost loops that have both a wide load and a wide store. A loop is the code from
/// the target of a backward branch to that branch.
std::vector<SassCode> find_copy_loops(SassCode code) {
  std::vector<SassCode> loops;
  for (std::size_t last = 0; last < code.size(); ++last) {
    if (code[last].opcode != "BRA") continue;
    const int target =
        std::stoi(code[last].operands.substr(code[last].operands.rfind("0x")), nullptr, 16);
    if (target >= code[last].address) continue;
    const SassCode loop(std::ranges::lower_bound(code, target, {}, &SassInstruction::address),
                        code.begin() + last + 1);
    const bool is_outer = !loops.empty() && loops.back().front().address >= target;
    if (!is_outer && count_wide_loads(loop) > 0 &&
        std::ranges::any_of(loop, &SassInstruction::is_wide_store))
      loops.push_back(loop);
  }
  return loops;
}

TEST_CASE("on sm_90, every copy loop overlaps the latency of its 128-bit loads") {
  if (!can_read_machine_code()) return;
  // Beyond this many, ptxas may delay a load to save registers.
  constexpr int enough_loads = 5;
  int unrolled_loops = 0;
  for (const auto& function : parse_sass_functions(cuobjdump("-sass -arch sm_90")))
    for (const SassCode loop : find_copy_loops(function.second)) {
      INFO(function.first, ": the loop at ", loop.front().address);
      const int loads = count_wide_loads(loop);
      CHECK(wide_loads_in_flight(loop) >= std::min(loads, enough_loads));
      unrolled_loops += loads >= enough_loads ? 1 : 0;
    }
  CHECK(unrolled_loops > 0);
}

// A division compiles to a call or a reciprocal (MUFU), and a switch on the type to an indirect
// branch (BRX). Deadlines are checked only while a thread waits.
TEST_CASE("on sm_90, no copy loop divides, dispatches, synchronizes or reads the clock") {
  if (!can_read_machine_code()) return;
  int loops = 0;
  for (const auto& function : parse_sass_functions(cuobjdump("-sass -arch sm_90")))
    for (const SassCode loop : find_copy_loops(function.second)) {
      // A loop with a system-scope load polls flags, so it does check the deadline.
      const auto is_poll = [](const SassInstruction& instruction) {
        return instruction.is_wide_load() && instruction.opcode.ends_with(".SYS");
      };
      if (std::ranges::any_of(loop, is_poll)) continue;
      const auto is_slow = [](const SassInstruction& instruction) {
        for (const char* opcode : {"CALL", "MUFU", "BRX", "MEMBAR", "BAR"})
          if (instruction.opcode.starts_with(opcode)) return true;
        return instruction.operands == Containing("TIMER");
      };
      CHECK_MESSAGE(std::ranges::none_of(loop, is_slow), function.first, " at ",
                    loop.front().address);
      ++loops;
    }
  CHECK(loops > 0);
}

TEST_CASE("every supported architecture gets native code that uses no local memory") {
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
