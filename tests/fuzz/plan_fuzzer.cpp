// Fuzzes the reader and the verifier of MSCCL++ plans. Every input must either be rejected with a
// UsageError or get a verdict, and the same one after it is written and read back. A plan that
// passes must convert to a schedule and to a plan again.
#include <tutti/compiler/mscclpp/json.h>
#include <tutti/compiler/schedule_file.h>
#include <tutti/topologies/catalog.h>

#include <cstdlib>

namespace tutti {
namespace {

void check_plan(std::string bytes) {
  const mscclpp::Plan plan = mscclpp::parse_json(std::move(bytes), "fuzz.json");
  const bool is_ok = verify_schedule_file(plan, {}).ok();
  if (verify_schedule_file(mscclpp::parse_json(to_json(plan), ""), {}).ok() != is_ok) std::abort();
  if (!is_ok) return;
  try {
    convert(to_verified_schedule(plan), std::nullopt, full(static_cast<int>(plan.ranks.size())),
            {.target = Target::mscclpp});
  } catch (const ProgramError&) {
    // Only a custom collective has shapes that the other format cannot express.
    if (parse_collective_kind(plan.collective).value_or(CollectiveKind::custom) !=
        CollectiveKind::custom)
      std::abort();
  }
}

}  // namespace
}  // namespace tutti

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    tutti::check_plan({data, size});
  } catch (const tutti::UsageError&) {
    return 0;
  }
  return 0;
}
