// Tests which MSCCL runtimes load a schedule: their limits, header rules and XML syntax.
#include <tutti/compiler/schedule/xml.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

namespace tutti::test {
namespace {

const std::string broadcast_header = " ngpus=2 inplace=1 outofplace=0 minBytes=0 maxBytes=4096\n";

/// Returns the names of the runtimes that load the file, or the first error if it is incorrect.
std::string loads_in(const std::string& xml) {
  const Verdict verdict = verify(parse_xml(xml, "x.xml"));
  std::string text = verdict.ok() ? "" : to_string(verdict.errors[0].diagnostic);
  for (const Target target : verdict.loads_in())
    text += (text.empty() ? "" : " ") + std::string(name(target));
  return text;
}

/// Returns a broadcast that all three runtimes load, with the lines `more` added to its last rank.
std::string broadcast_with(const std::string& more = "") {
  return sketch_xml(
      "broadcast nchunksperloop=1" + broadcast_header +
      "gpu i_chunks=1\ntb send=1\ns i0\ngpu i_chunks=1 s_chunks=40000\ntb recv=0\nr i0 hasdep=1\n" +
      more);
}

std::string repeat_line(int count, const std::string& line) {
  return replaced(std::string(count, '.'), ".", line + "\n");
}

/// Returns the first error from verifying the file for `target`, or "ok".
std::string target_error(const std::string& xml, Target target = Target::azure) {
  const Verdict verdict = verify(parse_xml(xml, "x.xml"), {.target = target});
  return verdict.ok() ? "ok" : to_string(diagnostics_of(verdict.errors)[0]);
}

TEST_CASE("each runtime limit accepts its maximum and rejects one more") {
  const std::string all = "msccl azure rccl";
  const auto channels = [](int count) {
    return replaced(broadcast_with(), "nchannels=\"1\"",
                    "nchannels=\"" + std::to_string(count) + "\"");
  };
  const auto waits_for = [](int block) {
    return broadcast_with(
        repeat_line(block - 1, "tb") +
        "tb\ncpy i0 i0 hasdep=1\ntb\ncpy i0 i0 deps=0 depid=" + std::to_string(block));
  };
  const auto elements = [](int count) {
    return broadcast_with(repeat_line(63, "tb\n" + repeat_line(62, "cpy i0 i0") + "cpy i0 i0") +
                          repeat_line(count - 4037, "cpy i0 i0"));
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {broadcast_with(repeat_line(63, "cpy i0 i0")), all},
      {broadcast_with(repeat_line(64, "cpy i0 i0")), "msccl"},
      {broadcast_with(repeat_line(255, "cpy i0 i0")), "msccl"},
      {broadcast_with(repeat_line(256, "cpy i0 i0")), ""},
      {broadcast_with("cpy i0 i0 s=64"), "msccl"},
      {broadcast_with(repeat_line(63, "tb")), all},
      {broadcast_with(repeat_line(64, "tb")), "msccl azure"},
      {broadcast_with(repeat_line(215, "tb")), "msccl azure"},
      {broadcast_with(repeat_line(216, "tb")), "azure"},
      {broadcast_with(repeat_line(1023, "tb")), "azure"},
      {broadcast_with(repeat_line(1024, "tb")), ""},
      {channels(32), all},
      {channels(33), "rccl"},
      {channels(128), "rccl"},
      {channels(129), ""},
      {broadcast_with("cpy s0 s0 cnt=71"), all},
      {broadcast_with("cpy s0 s0 cnt=72"), ""},
      {broadcast_with("cpy i0 s32767"), all},
      {broadcast_with("cpy i0 s32768"), ""},
      {waits_for(127), "msccl azure"},
      {waits_for(128), ""},
      {elements(4095), "msccl"},
      {elements(4096), ""},
      {broadcast_with("cpy i0 s0\n" + repeat_line(15, "re i0 s0")), all},
      {broadcast_with("cpy i0 s0\n" + repeat_line(16, "re i0 s0")), ""},
  };
  for (std::size_t i = 0; i < cases.size(); ++i) {
    CAPTURE(i);
    CHECK(loads_in(cases[i].first) == cases[i].second);
  }
}

TEST_CASE("a rank has at most 32 sending blocks per channel") {
  const auto fan = [](int peers) {
    std::string text =
        "custom nchunksperloop=1 ngpus=" + std::to_string(peers + 1) + "\ngpu i_chunks=1\n";
    for (int peer = 1; peer <= peers; ++peer) text += "tb send=" + std::to_string(peer) + "\n";
    return sketch_xml(text + repeat_line(peers, "gpu\ntb recv=0"));
  };
  CHECK(loads_in(fan(32)) == "msccl");
  CHECK(target_error(fan(33), Target::msccl) ==
        "x.xml:35: error: this does not fit msccl: it allows at most 32 sending blocks per "
        "channel, and rank 0 has more on channel 0 [target]");
}

TEST_CASE("a step or block that a runtime would reject or misread is reported at its line") {
  CHECK(target_error(broadcast_with("tb id=2")) ==
        "x.xml:8: error: this does not fit azure: it allows no gap in the block ids, and rank 1 "
        "has no block 1 [target]");
  CHECK(target_error(broadcast_with("cpy o0 s0")) ==
        Containing("rank 1 uses output[0] with o_chunks=\"0\""));
  CHECK(target_error(broadcast_with("tb\nnop depid=0 deps=0\ncpy i0 s0")) ==
        Containing("x.xml:9: error: this does not fit azure: it needs a dependency on each nop"));
  CHECK(target_error(broadcast_with("nop\nnop")) ==
        Containing("x.xml: note: and 1 more place like this one"));
  CHECK(target_error(
            broadcast_with("cpy i0 s0\ncpy i0 s1\ncpy s0 s2 cnt=2\nre s2 s0\nre s2 s0 cnt=2")) ==
        Containing("x.xml:12: error: this does not fit azure: it would fuse two re steps and give "
                   "both cnt 2"));
  CHECK(target_error(broadcast_with(
            "cpy i0 s0\ncpy i0 s1\ncpy s0 s2 cnt=2\nre s2 s0 hasdep=1\nre s2 s0 cnt=2")) == "ok");
  CHECK(target_error(broadcast_with("cpy i0 s0\nre s0 s0\nre s0 s0")) ==
        Containing("the second reads the first's sum"));
}

TEST_CASE("each runtime has its own rules for the header") {
  const auto edited = [](std::string_view old, std::string_view now) {
    return loads_in(replaced(broadcast_with(), old, now));
  };
  CHECK(edited(" name=\"x\"", "") == "azure rccl");
  CHECK(edited(" outofplace=\"0\"", "") == "msccl");
  CHECK(edited(" maxBytes=\"4096\"", "") == "msccl");
  CHECK(edited("minBytes=\"0\"", "minBytes=\"4097\"") == "azure rccl");
  CHECK(edited("name=", "nthreads=\"48\" name=") == "azure rccl");
  CHECK(edited("i_chunks=\"1\"", "i_chunks=\"2\"") == "azure rccl");
  CHECK(edited("broadcast", "custom") == "msccl");

  const std::string scatter =
      to_xml(compiled(direct_program(reducescatter({.ranks = 2}))).schedule());
  CHECK(loads_in(scatter) == "azure");
  CHECK(loads_in(replaced(scatter, "\"reducescatter", "\"reduce_scatter")) == "msccl");
  CHECK(target_error(to_xml(compiled(direct_program(gather({.ranks = 2}))).schedule()),
                     Target::rccl) ==
        Containing(
            "it would read nchunksperloop as one rank's part of the gather, which is 1 and not 2"));
}

TEST_CASE("XML syntax is reported only if the parser of the MSCCL runtimes rejects it") {
  const std::string plain = broadcast_with();
  const std::vector<std::pair<std::string, std::string>> syntax_issues{
      {"<?xml version=\"1.0\"?>" + plain, "1: an XML declaration"},
      {"\xef\xbb\xbf" + plain, "1: a byte-order mark"},
      {"<!DOCTYPE algo>" + plain, "1: a DOCTYPE or a CDATA section"},
      {"<!--n=2-->" + plain, "1: a comment that needs a space after <!--"},
      {replaced(plain, "<step", "\t<step"), "4: a tab"},
      {replaced(plain, " send=", "\tsend="), "3: a tab"},
      {replaced(plain, " send=", "\n send="), "3: a line break inside a tag"},
      {replaced(plain, "cnt=\"1\"", "cnt='1'"), "4: single quotes"},
      {replaced(plain, "cnt=", "cnt ="), "4: a space around an attribute's ="},
      {replaced(plain, "cnt=\"1", "cnt=\"&#49;"), "4: a character reference"},
      {replaced(plain, "\"4096", "\"04096"), "1: a number with a leading 0"},
      {replaced(plain, " type=", "        type="),
       "4: more than 16 attributes or spaces in one tag"},
      {replaced(plain, "\"x\"", "\"" + std::string(256, 'x') + "\""),
       "1: a value of more than 255 bytes"},
      {replaced(plain, "</gpu>", "note</gpu>"), "5: text between elements"},
      {replaced(plain, "</gpu>", "</gpu >"), "5: a space in a closing tag"},
      {replaced(plain, "/>", "><a/></step>"), "4: an element inside a <step>"},
      {replaced(plain, " deps=\"-1\"", ""), "4: a <step> with no deps"},
      {replaced(plain, "Simple", "simple"), "1: proto=\"simple\" in <algo>"},
      {replaced(plain, "hasdep=\"1\"", "hasdep=\"2\""), "7: hasdep=\"2\" in <step>"},
      {broadcast_with("cpy i0 s0\nnop srcbuf=x"), "9: srcbuf=\"x\" in <step>"},
  };
  for (const auto& [xml, issue] : syntax_issues)
    CHECK(target_error(xml).starts_with(
        "x.xml:" + issue.substr(0, 3) +
        "error: this does not fit azure: its XML parser does not accept " + issue.substr(3)));

  for (const std::string& xml :
       {"<!-- a = 'b'\t<c> -->\n<!--d-->" + plain, replaced(plain, "\n", "\r\n  "),
        replaced(plain, "/>", " redop=\"a&amp;b\" />"), replaced(plain, "/>", "></step>"),
        replaced(plain, " type=", "  type="), replaced(plain, "</gpu>", "<copy><a/></copy></gpu>")})
    CHECK(loads_in(xml) == "msccl azure rccl");
}

}  // namespace
}  // namespace tutti::test
