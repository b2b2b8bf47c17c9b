// Tests reading and writing MSCCL XML: round trips, escaping, encodings and errors.
#include <tutti/compiler/schedule/xml.h>
#include <tutti/tests/support/random_program.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/tests/support/testing.h>

#include <pugixml.hpp>

namespace tutti::test {
namespace {

const char* const two_rank_broadcast = R"(
    broadcast ngpus=2 nchunksperloop=1 inplace=1
    gpu i_chunks=1
    tb send=1
    s i0
    gpu i_chunks=1
    tb recv=0
    r i0)";

/// Encodes ASCII text as UTF-16 (`width` 2) or UTF-32 (`width` 4), with a byte-order mark.
std::string encode_wide(std::string_view ascii, int width, bool big_endian) {
  std::string text = big_endian ? std::string(width - 2, '\0') + "\xfe\xff"
                                : "\xff\xfe" + std::string(width - 2, '\0');
  for (const char c : ascii)
    text += big_endian ? std::string(width - 1, '\0') + c : c + std::string(width - 1, '\0');
  return text;
}

std::string xml_parse_error(const std::string& text) {
  return error_of<UsageError>([&] { parse_xml(text, "x.xml"); });
}

TEST_CASE("a schedule and its specification survive a round trip through XML") {
  for (int seed = 0; seed < 100; ++seed) {
    const RandomProgram program(seed);
    const Schedule schedule = compiled(program.record(), program.options).schedule();
    const Schedule read = parse_xml(to_xml(schedule), "x.xml");
    REQUIRE(to_xml(read) == to_xml(schedule));
  }
}

TEST_CASE("names are escaped in XML, or rejected if XML cannot hold them") {
  const std::string name = "a<b>&\"c\" 'd'\t\r\n\xc3\xa9 ]]> &amp;";
  const std::string xml = to_xml(compiled(Program(Collective(name, {.ranks = 1}))).schedule());
  pugi::xml_document document;
  REQUIRE(document.load_string(xml.c_str()));
  CHECK(document.child("algo").attribute("name").value() == name);
  CHECK(document.child("algo").child("tutti").attribute("collective").value() == name);

  CHECK(error_of<UsageError>([] { to_xml({.name = "a\x01"}); }) ==
        Containing("control character 0x01"));
  CHECK(error_of<UsageError>([] { to_xml({.name = std::string(52, '&')}); }) ==
        Containing("takes 260 bytes in XML, past the limit of 255"));
}

TEST_CASE("common encodings and XML styles parse to the same schedule and line numbers") {
  const std::string plain = sketch_xml(two_rank_broadcast);
  const std::string declared = "<?xml version='1.0'?><!DOCTYPE algo><!-- <gpu> -->" + plain;
  for (const std::string& text :
       {declared, "\xef\xbb\xbf" + plain, encode_wide(declared, 2, false),
        encode_wide(plain, 2, true), encode_wide(plain, 4, false),
        "<?xml version='1.0' encoding='ISO-8859-1'?><!-- " + std::string(300, '\xe9') + " -->" +
            plain,
        replaced(plain, "\n", "\r\n"), replaced(plain, "\n", "\r"), replaced(plain, " ", "\t"),
        replaced(plain, "\"", "'"), replaced(plain, "cnt=\"1\"", R"(cnt = " &#49; " algostep='x')"),
        replaced(plain, "</tb>", "</tb><copy><a/></copy>"),
        replaced(replaced(plain, R"( depid="-1" deps="-1")", ""), " hasdep=\"0\"", ""),
        replaced(plain, "Simple", "SIMPLE")}) {
    const Schedule read = parse_xml(text, "x.xml");
    CHECK(to_xml(read) == to_xml(sketch(two_rank_broadcast)));
    CHECK(read.gpus[1].blocks[0].steps[0].line == 7);
  }
  CHECK(parse_xml(replaced(plain, "broadcast", "reduce_scatter"), "").kind ==
        CollectiveKind::reducescatter);
}

TEST_CASE("a file that is not a schedule is rejected with its line number") {
  const std::string plain = sketch_xml(two_rank_broadcast);
  CHECK(xml_parse_error("") == "x.xml:1: error: the file is empty");
  CHECK(xml_parse_error("hello") == "x.xml:1: error: this is not XML: it has no elements");
  CHECK(xml_parse_error("<html/>") ==
        "x.xml:1: error: this is not a schedule: it begins with <html>, not <algo>");
  for (const std::size_t cut :
       {plain.find("srcbuf"), plain.find("<step") + 3, plain.find("type=") + 6})
    CHECK(xml_parse_error(plain.substr(0, cut)) ==
          "x.xml:4: error: the file ends before its elements are closed\nhelp: it may have been "
          "cut short");
  CHECK(xml_parse_error(plain + plain) ==
        Containing("x.xml:9: error: <algo> appears after the end of the document"));
  CHECK(xml_parse_error(replaced(plain, "cnt=\"1\"", "cnt=\"one\"")) ==
        "x.xml:4: error: cnt=\"one\" in <step> is not a whole number");
  CHECK(xml_parse_error(replaced(plain, "cnt=\"1\"", "cnt=\"4294967297\"")) ==
        "x.xml:4: error: cnt=\"4294967297\" in <step> is too large");
  CHECK(xml_parse_error(replaced(plain, "cnt=\"1\"", "")) ==
        "x.xml:4: error: <step> needs the attribute cnt");
  CHECK(xml_parse_error(replaced(plain, "cnt=\"1\"", "cnt='1' cnt='2'")) ==
        "x.xml:4: error: <step> has the attribute cnt twice");
  CHECK(xml_parse_error(replaced(plain, "type=\"r\"", "type=\"cp\"")) ==
        "x.xml:7: error: type=\"cp\" in <step> is unknown\nhelp: did you mean 'cpy'?");
  CHECK(xml_parse_error(replaced(plain, "<step", "<Step")) ==
        "x.xml:4: error: <Step> must be spelled <step>");
  CHECK(xml_parse_error(replaced(plain, "inplace", "inPlace")) ==
        "x.xml:1: error: the attribute inPlace must be spelled inplace");
  CHECK(xml_parse_error(replaced(plain, "<step", "<op")) ==
        Containing("x.xml:4: error: this is the <op> dialect of 2021"));
  CHECK(xml_parse_error(replaced(plain, "</algo>", "<tutti version='2'/></algo>")) ==
        Containing("version=\"2\" in <tutti> is not 1"));
  CHECK(xml_parse_error("<algo>" + replaced(std::string(100, '.'), ".", "<a>") +
                        replaced(std::string(100, '.'), ".", "</a>") + "</algo>") ==
        "x.xml:1: error: elements nest past the limit of 64");
}

}  // namespace
}  // namespace tutti::test
