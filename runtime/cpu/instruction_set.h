// The instruction sets for which the CPU's inner loops are compiled. One is chosen at run time.
#pragma once

#include <cstdint>

namespace tutti::cpu {

enum class InstructionSet : std::uint8_t { portable, avx2, avx512 };

/// Returns the best instruction set that this processor supports. The processor also supports those
/// that come before it in InstructionSet.
inline InstructionSet best_instruction_set() {
#ifdef __x86_64__
  // The f16 loops also need F16C. That needs no check, because every processor with AVX2 has it.
  if (!__builtin_cpu_supports("avx2")) return InstructionSet::portable;
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  return avx512 ? InstructionSet::avx512 : InstructionSet::avx2;
#else
  return InstructionSet::portable;
#endif
}

}  // namespace tutti::cpu
