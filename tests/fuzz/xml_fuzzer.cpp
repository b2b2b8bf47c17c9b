// Any bytes are refused with a UsageError, or get a verdict. What verifies can be planned, and is
// still right once it has been written and read again.
#include <tutti/compiler/schedule/xml.h>
#include <tutti/runtime/cpu/loans.h>

#include <algorithm>
#include <cstdlib>

namespace tutti {
namespace {

void examine(std::string bytes) {
  constexpr std::int64_t most_chunks = 1 << 12;  // larger ones only slow the search down
  const Schedule schedule = parse_xml(std::move(bytes), "fuzz.xml");
  const auto target = static_cast<Target>(schedule.name.value_or("").size() % target_names.size());
  if (!verify(schedule, {.target = target}).ok()) return;

  const VerifiedSchedule verified(parse_xml(to_xml(schedule), "again.xml"));
  const Gpu& gpu = schedule.gpus[0];
  if (std::max({schedule.chunks_per_loop, gpu.chunks[0], gpu.chunks[1]}) > most_chunks) return;
  try {
    const cpu::Loans loans(Script(verified, schedule.in_place, 64));
  } catch (const ProgramError&) {
    if (schedule.pattern != Pattern::custom) std::abort();  // only those have a limit of their own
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
