// Tests tutti against plans from MSCCL++'s DSL. Their expected verdicts are model-labelled.
#include <tutti/compiler/schedule_file.h>
#include <tutti/dsl/support/files.h>
#include <tutti/tests/conformance/data.h>
#include <tutti/tests/support/backend_config.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/topologies/catalog.h>

#include <nlohmann/json.hpp>

#include <algorithm>

namespace tutti::test {
namespace {

std::string verdict_on_plan(const std::string& path) {
  try {
    const Verdict verdict = verify_schedule_file(read_schedule_file(path), {});
    return verdict.ok() ? "ok" : std::string(name(verdict.errors[0].kind));
  } catch (const UsageError&) {
    return "malformed";
  }
}

TEST_CASE("MSCCL++'s plans get the expected verdicts, and the correct ones run and convert") {
  if (skip_without_data()) return;
  const auto cases =
      nlohmann::json::parse(read_file(conformance_path("mscclpp/expected.json"), 1 << 20));
  REQUIRE(!cases.empty());
  for (const auto& item : cases.items()) {
    INFO(item.key());
    const std::string path = conformance_path("mscclpp/" + item.key());
    const std::string verdict = verdict_on_plan(path);
    const auto expected = item.value().value("kinds", std::vector<std::string>{"ok"});
    CHECK_MESSAGE(std::ranges::count(expected, verdict) == 1, verdict);
    if (verdict != "ok") continue;
    const VerifiedSchedule plan = VerifiedSchedule::load(path);
    CHECK(run_seeded(plan, {{.part_count = 1001}}) == "");
    const VerifiedSchedule xml =
        convert(plan, std::nullopt, full(plan.schedule().ranks), {.target = Target::rccl});
    CHECK(run_seeded(xml, {{.part_count = 1001}}) == "");
  }
}

TEST_CASE("the all-pairs allreduce has no more data operations than MSCCL++'s own") {
  if (skip_without_data()) return;
  const auto max_data_operations = [](const ScheduleFile& file) {
    std::ptrdiff_t max_count = 0;
    for (const mscclpp::Rank& rank : std::get<mscclpp::Plan>(file).ranks) {
      std::ptrdiff_t count = 0;
      for (const mscclpp::Block& block : rank.blocks)
        count += std::ranges::count_if(block.ops, mscclpp::moves_data, &mscclpp::Operation::type);
      max_count = std::max(max_count, count);
    }
    return max_count;
  };
  for (const auto& [file, protocol, instances] :
       {std::tuple{"mscclpp/allreduce_4.json", Protocol::simple, 8},
        {"mscclpp/allreduce_pkt_4.json", Protocol::ll, 1}}) {
    const VerifiedSchedule own =
        built_in("allreduce_allpairs", "full:4", {},
                 {.instances = instances, .protocol = protocol, .target = Target::mscclpp});
    CHECK(max_data_operations(to_schedule_file(own)) <=
          max_data_operations(read_schedule_file(conformance_path(file))));
  }
}

}  // namespace
}  // namespace tutti::test
