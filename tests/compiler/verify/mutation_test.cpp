// Differential test: compares the verifier with the reference verifier on mutated schedules.
#include <tutti/compiler/schedule/xml.h>
#include <tutti/tests/compiler/verify/reference_verifier.h>
#include <tutti/tests/support/random_program.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

#include <pugixml.hpp>

#include <map>
#include <sstream>

namespace tutti::test {
namespace {

/// Correct schedules of kinds that the compiler never makes: they hang above their maxBytes, or a
/// relay chain of several chunks returns to its first rank.
constexpr std::array unusual_schedules{
    "allreduce ngpus=2 nchunksperloop=5 inplace=1 outofplace=1 maxBytes=3000000\n"
    "gpu\ntb send=1 recv=1\ns i0 cnt=5\nrrc i0 o0 cnt=5\ngpu\ntb send=0 recv=0\ns i0 cnt=5\nrrc i0 "
    "o0 cnt=5",
    "allgather ngpus=3 nchunksperloop=12 inplace=1 proto=LL maxBytes=0\n"
    "gpu\ntb send=1 recv=2\ns o0 cnt=4\nrcs o8 cnt=4\nr o4 cnt=4\ngpu\ntb send=2 recv=0\ns o4 "
    "cnt=4\nrcs o0 cnt=4\nr o8 cnt=4\n"
    "gpu\ntb send=0 recv=1\ns o8 cnt=4\nrcs o4 cnt=4\nr o0 cnt=4",
    "custom ngpus=3 nchunksperloop=6 inplace=1\n"
    "gpu i_chunks=6\ntb send=1\ns i2 cnt=3 hasdep=1\ntb recv=2\nrrc i2 i2 cnt=3\n"
    "gpu\ntb send=2 recv=0\nrrs i0 cnt=3\ngpu\ntb send=0 recv=1\nrcs i1 cnt=3"};

std::string correct_schedule(int seed) {
  if (seed % 5 == 0) return sketch_xml(unusual_schedules[seed / 5 % unusual_schedules.size()]);
  const RandomProgram program(seed);
  Schedule schedule =
      compiled(program.record(), {.instances = 1 + seed % 2, .protocol = program.options.protocol})
          .schedule();
  if (seed % 3 == 0) schedule.root.reset();
  return to_xml(schedule);
}

std::string mutated_value(Random& random, pugi::xml_attribute attribute) {
  const auto any_of = [&](const auto& names) {
    return std::string(names[random.below(static_cast<int>(names.size()))]);
  };
  const std::string_view key = attribute.name();
  if (key == "type") return any_of(step_type_names);
  if (key == "coll") return any_of(collective_kind_names);
  if (key == "proto") return any_of(protocol_names);
  if (key.ends_with("buf")) return any_of(std::array{"i", "o", "s"});
  if (key == "maxBytes")
    return std::to_string(random.one_in(5) ? 0 : random.between(1, 8) << random.between(14, 22));
  if (key == "hasdep" || key.ends_with("place")) return attribute.as_bool() ? "0" : "1";
  if (key == "minBytes" || key == "name") return "1";
  return std::to_string(random.one_in(3) ? random.between(-1, 3)
                                         : attribute.as_int() +
                                               (random.one_in(2) ? 1 : -1) * random.between(1, 2));
}

/// Changes one attribute, or occasionally swaps two adjacent steps.
std::string mutate_xml(Random& random, const std::string& xml) {
  pugi::xml_document document;
  document.load_string(xml.c_str());
  const pugi::xpath_node_set steps = document.select_nodes("//step[following-sibling::step]");
  if (random.one_in(10) && !steps.empty()) {
    const pugi::xml_node step = steps[random.below(static_cast<int>(steps.size()))].node();
    step.parent().insert_move_after(step, step.next_sibling());
  } else {
    pugi::xpath_node_set attributes =
        document.select_nodes(random.one_in(3) ? "/algo/@* | //gpu/@*" : "//tb/@* | //step/@*");
    if (attributes.empty() || random.one_in(8)) attributes = document.select_nodes("/algo/@*");
    pugi::xml_attribute attribute =
        attributes[random.below(static_cast<int>(attributes.size()))].attribute();
    attribute.set_value(mutated_value(random, attribute).c_str());
  }
  std::ostringstream text;
  document.save(text);
  return text.str();
}

TEST_CASE("the verifier agrees with the reference verifier on mutated schedules") {
  constexpr int mutations_per_schedule = 25;
  std::map<std::string, int> verdicts;
  std::string correct;
  for (int seed = 0; seed < trials(5000); ++seed) {
    CAPTURE(seed);
    if (seed % mutations_per_schedule == 0)
      correct = correct_schedule(seed / mutations_per_schedule);
    Random random(seed);
    const std::string xml = mutate_xml(random, correct);
    Schedule schedule;
    try {
      schedule = parse_xml(xml, "x.xml");
    } catch (const UsageError& error) {
      REQUIRE(error.what() == Containing("rank"));  // ngpus no longer fits the specification
      continue;
    }
    const Verdict verdict = verify(schedule);
    const std::string kind = verdict.ok() ? "ok" : std::string(name(verdict.errors[0].kind));
    INFO(xml);
    REQUIRE(kind == reference_verdict(schedule));
    ++verdicts[kind];
  }
  for (const std::string kind :
       {"ok", "malformed", "deadlock", "race", "uninitialized", "wrong-result"}) {
    MESSAGE(kind, ": ", verdicts[kind]);
    CHECK(verdicts[kind] >= 25);
  }
}

}  // namespace
}  // namespace tutti::test
