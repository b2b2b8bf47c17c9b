// Any bytes are refused with a UsageError, or get a verdict. What verifies is still right once
// it has been written and read again, and lowers to plans that pass the plan verifier.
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
  }
}

void examine(std::string bytes) {
  constexpr std::int64_t max_chunks = 1 << 12;  // larger ones only slow the search down
  const Schedule schedule = parse_xml(std::move(bytes), "fuzz.xml");
  const auto target = static_cast<Target>(schedule.name.value_or("").size() % target_names.size());
  if (!verify(schedule, {.target = target}).ok()) return;

  const VerifiedSchedule verified(parse_xml(to_xml(schedule), "again.xml"));
  const Gpu& gpu = schedule.gpus[0];
  if (std::max({schedule.chunks_per_loop, gpu.chunks[0], gpu.chunks[1]}) > max_chunks) return;
  try {
    lower_in_every_mode(verified);
  } catch (const ProgramError&) {
    if (schedule.kind != CollectiveKind::custom)
      std::abort();  // only those have a limit of their own
  }
}

}  // namespace
}  // namespace tutti

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    tutti::examine({data, size});
  } catch (const tutti::UsageError&) {
    return 0;
  }
  return 0;
}
