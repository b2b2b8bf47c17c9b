// Fuzzes the XML reader, the verifier and the lowering. Every input must either be rejected with a
// UsageError or get a verdict. A schedule that passes must pass again after it is written and read
// back, and, unless it is large, must lower to execution plans that pass the plan verifier.
#include <tutti/compiler/lower_to_plan.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/verify/verify.h>

#include <algorithm>
#include <cstdlib>

namespace tutti {
namespace {

/// A plan that fails verification throws an InternalError, which nothing here catches.
void lower_in_every_mode(const VerifiedSchedule& schedule) {
  for (const bool in_place : {false, true}) {
    if (!schedule.allows(in_place)) continue;
    const Dataflow dataflow = build_dataflow(schedule, in_place);
    for (const AccessMode access : {AccessMode::direct, AccessMode::staged})
      for (const Initiator initiator : {Initiator::sender, Initiator::receiver})
        lower_to_plan(schedule, dataflow, {.access = access, .initiator = initiator});
    lower_to_plan(schedule, dataflow, {.access = AccessMode::staged, .sync = SyncMode::flags});
  }
}

void check_xml(std::string bytes) {
  constexpr std::int64_t max_chunks = 1 << 12;  // Larger schedules only slow the fuzzer down.
  const Schedule schedule = parse_xml(std::move(bytes), "fuzz.xml");
  const auto target = static_cast<Target>(schedule.name.value_or("").size() % target_names.size());
  if (!verify(schedule, {.target = target}).ok()) return;

  const VerifiedSchedule verified(parse_xml(to_xml(schedule), "again.xml"));
  const Gpu& gpu = schedule.gpus[0];
  if (std::max({schedule.chunks_per_loop, gpu.chunks[0], gpu.chunks[1]}) > max_chunks) return;
  try {
    lower_in_every_mode(verified);
  } catch (const ProgramError&) {
    // Only a custom schedule can be too large to lower, when its collective must be inferred.
    if (schedule.kind != CollectiveKind::custom) std::abort();
  }
}

}  // namespace
}  // namespace tutti

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    tutti::check_xml({data, size});
  } catch (const tutti::UsageError&) {
    return 0;
  }
  return 0;
}
