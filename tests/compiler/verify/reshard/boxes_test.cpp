// Tests the verification of reshards: the box table, the coverage check and the mapping of boxes.
#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/verify/reshard/coverage.h>
#include <tutti/compiler/verify/reshard/subtensor_view.h>
#include <tutti/tests/support/reference_tensor.h>
#include <tutti/tests/support/schedules.h>

#include <algorithm>
#include <set>

namespace tutti::test {
namespace {

using XmlEdits = std::vector<std::pair<std::string_view, std::string_view>>;

/// Compiles a reshard to XML, applies each edit at its first match, and verifies the result.
/// Returns the first error, or "ok".
std::string verify_edited(std::string_view from, std::string_view to, const XmlEdits& edits) {
  std::string xml = to_xml(compile_reshard({layout_of(from), layout_of(to)}).schedule());
  for (const auto& [old, with] : edits) xml.replace(xml.find(old), old.size(), with);
  try {
    const Verdict verdict = verify(parse_xml(xml, "x.xml"));
    return verdict.ok() ? "ok" : to_string(diagnostics_of(verdict.errors)[0]);
  } catch (const UsageError& error) {
    return error.what();
  }
}

std::string edit_transpose(const XmlEdits& edits) {
  return verify_edited("4x4|2|S(0)", "4x4|2|S(1)", edits);
}

TEST_CASE("a wrong box is rejected at its line") {
  CHECK(edit_transpose({}) == "ok");
  CHECK(edit_transpose({{R"(part="1" offset="2")", R"(part="1" offset="1")"}}) ==
        "x.xml:18: error: output box 0 of rank 1 is the tensor's elements 2x2 at 2, with strides "
        "4,1, but its source is 2x2 at 1, with strides 4,1 [wrong-result]\n"
        "x.xml:7: note: the source is input box 1 of rank 0");
  CHECK(edit_transpose({{R"(part="1" offset="2")", R"(part="1" offset="3")"}}) ==
        "x.xml:7: error: the box 2x2 at 3, with strides 4,1 does not lie within rank 0's input, "
        "which has 8 elements [malformed]");
  CHECK(edit_transpose({{R"(offset="4" counts)", R"(offset="3" counts)"}}) ==
        Containing("element 3 of rank 0's output is in more than one box"));
  CHECK(edit_transpose({{R"(counts="2,2" strides="2,1")", R"(counts="2,1" strides="2,1")"}}) ==
        Containing("element 1 of rank 0's output is in no box"));
  CHECK(edit_transpose({{R"(strides="4,1")", R"(strides="1,4")"}}) == Containing("[wrong-result]"));
  CHECK(edit_transpose({{R"(counts="2,2")", R"(counts="4611686018427387904,4")"}}) ==
        Containing("does not lie within"));
  CHECK(verify_edited("8|2|SS(0,2)", "8|2|R",
                      {{R"(offset="0" counts="2")", R"(offset="0" counts="3")"}}) ==
        Containing("crosses a boundary of a shard"));
}

TEST_CASE("the box table is checked against both layouts") {
  CHECK(edit_transpose({{R"(mesh="2")", R"(mesh="[1,0]")"}}) == Containing("[wrong-result]"));
  CHECK(edit_transpose({{"S(1)", "S(0)"}}) == Containing("[wrong-result]"));
  CHECK(edit_transpose({{R"(mesh="2")", R"(mesh="[0,2]")"}}) ==
        Containing("a mesh names rank 2, but ngpus is 2"));
  CHECK(verify_edited("5|2|R", "5|2|S(0)", {{R"("R")", R"("P")"}}) ==
        Containing("does not read each Partial copy of the source exactly once"));
  CHECK(edit_transpose({{"<source ", "<other "}}) == Containing("must have 1 source, not 0"));
  CHECK(edit_transpose(
            {{R"(inputs="2")", R"(inputs="3")"},
             {"<output ", R"(<input part="2" offset="0" counts="8" strides="0"/><output )"}}) ==
        Containing("input box 2 of rank 0 is the source of no output"));
  CHECK(verify_edited("5|2|P", "5|2|S(0)", {{"P(sum)", "R"}}) == Containing("[wrong-result]"));
  CHECK(verify_edited("5|2|S(0)", "5|2|R", {{R"("R")", R"("P")"}}) ==
        Containing("and its other Partial copies do not reduce to the full value"));
  CHECK(verify_edited("5|2|S(0)", "5|2|P", {{"P(sum)", "R"}}) ==
        Containing("reads different Partial copies than its replica"));
  CHECK(verify_edited("5|2|S(0)", "5|2|P", {{"P(sum)", "P(avg)"}}) == Containing("[wrong-result]"));
}

TEST_CASE("a reshard's header and steps must agree with its boxes") {
  CHECK(edit_transpose({{"custom", "alltoall"}}) ==
        Containing("coll is alltoall, but this reshard is not that collective"));
  CHECK(edit_transpose({{R"(inplace="0")", R"(inplace="1")"}}) ==
        Containing("cannot run in place"));
  CHECK(edit_transpose({{R"(nchunksperloop="2")", R"(nchunksperloop="0")"}}) ==
        Containing("nchunksperloop is 0"));
  const auto with_step = [](const std::string& step) {
    const std::string block = R"(<tb id="9"><step type="cpy" )" + step + "/></tb></gpu>";
    return verify_edited("5|[0,1]|R", "5|[0,1]|S(0)",
                         {{R"(s_chunks="0")", R"(s_chunks="2")"}, {"</gpu>", block}});
  };
  CHECK(with_step(R"(srcbuf="i" srcoff="0" dstbuf="s" dstoff="1" cnt="1")") == "ok");
  CHECK(with_step(R"(srcbuf="s" srcoff="0" dstbuf="s" dstoff="0" cnt="2")") ==
        Containing("in a reshard cnt is 1"));
  CHECK(verify_edited(
            "5|[0]|R", "5|[0]|R",
            {{"</tb>",
              R"(<step type="cpy" cnt="1" srcbuf="o" srcoff="0" dstbuf="i" dstoff="0"/></tb>)"}}) ==
        Containing("writes the input, which a reshard only reads"));
  CHECK(
      verify_edited(
          "5|2|S(0)", "5|[0]|R",
          {{"<step ",
            R"(<step type="cpy" cnt="1" srcbuf="i" srcoff="0" dstbuf="o" dstoff="1"/><step )"}}) ==
      Containing("mixes chunks of 3 and 2 elements"));
}

TEST_CASE("errors in a reshard's XML elements are reported at their line") {
  CHECK(edit_transpose({{"S(0)", "S(7)"}}) ==
        Containing("x.xml:3: error: S(7): dimension 7 is out of range"));
  CHECK(edit_transpose({{"<from ", "<other "}, {"<to ", "<other "}}) ==
        "x.xml:2: error: a reshard needs <from>");
  CHECK(edit_transpose({{"<to ", R"(<Slice of="::-1"/><to )"}}) ==
        "x.xml:4: error: <Slice> must be spelled <slice>");
  CHECK(edit_transpose({{"<to ", "<from/><to "}}) == "x.xml:4: error: <from> appears twice");
  CHECK(edit_transpose({{"<to ", "<other "}}) == "x.xml:2: error: a reshard needs <to>");
  CHECK(edit_transpose({{R"( counts="2,2")", ""}}) ==
        "x.xml:6: error: <input> needs the attribute counts");
  CHECK(edit_transpose({{R"(strides="4,1")", R"(strides="4")"}}) ==
        "x.xml:6: error: a box has one offset, and a stride for each count");
  CHECK(edit_transpose({{R"(inputs="2")", R"(inputs="3")"}}) ==
        "x.xml:5: error: this rank has 3 inputs, but boxes for 2");
}

TEST_CASE("any change to any box is rejected") {
  int mutations = 0;
  for (int trial = 0; trial < trials(300); ++trial) {
    Random random(trial);
    Schedule schedule = compile_reshard(random_reshard(random, 6).reshard).schedule();
    const Collective correct = schedule.specification.value_or(allreduce({.ranks = 1}));
    const auto table = std::make_shared<BoxTable>(*correct.boxes());
    BoxTable::Rank& rank = table->ranks[random.below(correct.ranks())];
    auto& entries = random.one_in(2) ? rank.inputs : rank.outputs;
    if (entries.empty()) continue;
    Box& box = entries[random.below(length(entries))].box;
    std::vector<std::int64_t*> numbers{&box.offset};
    for (Axis& axis : box.axes) numbers.insert(numbers.end(), {&axis.count, &axis.stride});
    *numbers[random.below(length(numbers))] += random.one_in(2) ? 1 : -1;

    Collective wrong(table);
    for (int holder = 0; holder < correct.ranks(); ++holder)
      for (int part = 0; part < correct.parts(holder).output; ++part)
        wrong.expect(holder, part, correct.part_sources(holder, part).value_or(Sources{}));
    schedule.specification = wrong;
    INFO(trial, ": ", to_string(correct));
    CHECK(!verify(parse_xml(to_xml(schedule), "x.xml")).ok());
    ++mutations;
  }
  CHECK(mutations > trials(300) / 3);
}

/// Returns a random box, or nullopt if the box does not lie within `elements` elements.
std::optional<Box> random_box(Random& random, int elements) {
  Box box{.offset = random.below(elements)};
  for (int axes = random.below(4); axes > 0; --axes)
    box.axes.push_back({random.between(1, 3), random.between(-3, 6)});
  for (int number = 0; number < box.elements(); ++number)
    if (box[number] < 0 || box[number] >= elements) return std::nullopt;
  return box;
}

TEST_CASE("the coverage check agrees with counting each element") {
  std::set<Coverage::Status> seen;
  for (int trial = 0; trial < trials(2000); ++trial) {
    Random random(trial);
    std::vector<int> times(random.between(1, 24));
    std::vector<BoxTable::Entry> entries;
    const bool avoids_overlap = random.one_in(2);
    for (int attempt = random.below(300); attempt > 0; --attempt) {
      const std::optional<Box> box = random_box(random, length(times));
      std::vector<int> with = times;
      for (int number = 0; box && number < box->elements(); ++number) ++with[(*box)[number]];
      if (!box || (std::ranges::max(with) > 1 && (avoids_overlap || !random.one_in(200)))) continue;
      entries.push_back({*box});
      times = with;
    }
    const auto [status, element] = check_coverage(entries, length(times));
    CHECK((status == Coverage::Status::exact) == (std::ranges::count(times, 1) == length(times)));
    if (status == Coverage::Status::gap) CHECK(times[element] == 0);
    if (status == Coverage::Status::overlap) CHECK(times[element] > 1);
    seen.insert(status);
  }
  CHECK(seen.contains(Coverage::Status::exact));
  CHECK(seen.contains(Coverage::Status::gap));
  CHECK(seen.contains(Coverage::Status::overlap));
}

TEST_CASE("a box mapped to the outer tensor holds the same elements") {
  int mapped = 0;
  const auto check = [&](Random& random, const SubtensorView& view, const Numbers& numbers) {
    for (int attempt = 0; attempt < 20 && !numbers.empty(); ++attempt)
      if (const std::optional<Box> box = random_box(random, length(numbers)))
        if (const std::optional<Box> outer = view.map_box(*box))
          for (int i = 0; i < box->elements(); ++i, ++mapped)
            REQUIRE((*outer)[i] == numbers[(*box)[i]]);
  };
  for (int trial = 0; trial < trials(1000); ++trial) {
    Random random(trial);
    const auto [reshard, taken] = random_reshard(random, 4);
    const int rank = reshard.from().mesh().ranks()[0];
    check(random, SubtensorView(reshard.from(), rank),
          reference_local_indices(reshard.from(), rank));
    check(random, SubtensorView(reshard.slice()), taken);
  }
  CHECK(mapped > trials(1000));
}

}  // namespace
}  // namespace tutti::test
