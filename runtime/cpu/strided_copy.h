// Runs batches of StridedCopy on the CPU.
#pragma once

#include <tutti/runtime/common/strided_copy.h>
#include <tutti/runtime/cpu/instruction_set.h>

#include <span>

namespace tutti::cpu {

/// Runs any number of independent copies, and fences their non-temporal stores.
void copy_strided(std::span<const StridedCopy> copies, InstructionSet set = best_instruction_set());

}  // namespace tutti::cpu
