// Searches for a block packing under which a schedule fits a target runtime's limits.
#pragma once

#include <tutti/compiler/passes/block_packing.h>
#include <tutti/compiler/schedule/schedule.h>
#include <tutti/compiler/schedule/targets.h>

#include <functional>

namespace tutti {

/// Returns the packing closest to the default for which `run_passes` gives a schedule within the
/// target's limits on steps and blocks. The search lowers `capacity` until every block is short
/// enough. If that needs too many blocks, it starts again with `minimize_blocks`.
///
/// If no packing fits, returns the last one tried that had few enough blocks, or else the default.
/// The search also stops at once if a rank has more steps than the target's limit on XML elements.
/// In both cases the verifier then reports the limit that was exceeded.
BlockPacking fit_to_target(const TargetRules& rules,
                           const std::function<Schedule(const BlockPacking&)>& run_passes);

}  // namespace tutti
