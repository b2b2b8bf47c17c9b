// Keeps the examples in docs/verifier.md in step with the verifier.
#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/files.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

#include <set>

namespace tutti::test {
namespace {

TEST_CASE("each failing example in docs/verifier.md produces the diagnostic shown below it") {
  const std::string page = read_file(TUTTI_SOURCE "/docs/verifier.md", 1 << 20);
  std::size_t at = 0;
  const auto next_block = [&](std::string_view fence) {
    const std::size_t start = page.find(fence, at) + fence.size();
    at = page.find("```", start) + 3;
    return page.substr(start, at - 3 - start);
  };
  std::set<FindingKind> kinds;
  while (page.find("```xml\n", at) != std::string::npos) {
    const Verdict verdict =
        verify(parse_xml(next_block("```xml\n"), "x.xml"), {.target = Target::rccl});
    REQUIRE(!verdict.ok());
    CHECK(to_string(diagnostics_of(verdict.errors)[0]) + "\n" == next_block("```text\n"));
    kinds.insert(verdict.errors[0].kind);
  }
  CHECK(kinds.size() == 6);
}

TEST_CASE("the working example in docs/verifier.md computes an allreduce") {
  const std::string page = read_file(TUTTI_SOURCE "/docs/verifier.md", 1 << 20);
  const std::string fence = "```xml allreduce.xml\n";
  REQUIRE(page.find(fence) != std::string::npos);
  const std::size_t start = page.find(fence) + fence.size();
  const Verdict verdict =
      verify(parse_xml(page.substr(start, page.find("```", start) - start), "allreduce.xml"));
  CHECK(verdict.ok());
  CHECK(verdict.warnings.empty());
  CHECK((verdict.computes ? to_string(*verdict.computes) : "nothing") == "allreduce");
  CHECK(verdict.loads_in() == std::vector{Target::msccl, Target::azure});
}

}  // namespace
}  // namespace tutti::test
