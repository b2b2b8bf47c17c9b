// Tests the commands on MSCCL++ plans.
#include <tutti/tests/tools/command.h>

#include <nlohmann/json.hpp>

namespace tutti::test {
namespace {

TEST_CASE("every command that takes a schedule takes a plan") {
  const Shell shell;
  REQUIRE(shell
              .script("tutti compile allreduce_ring --topology full:4 -o ring.xml && tutti convert "
                      "ring.xml -o ring.json")
              .status == 0);
  for (const char* command : {"run ring.json", "bench ring.json -b 1K -e 1K", "explain ring.json",
                              "simulate ring.json --bytes 1M", "view ring.json -o ring.html",
                              "verify <(cat ring.json) --target mscclpp"}) {
    const CommandResult result = shell.script(std::string("tutti ") + command);
    CHECK_MESSAGE(result.status == 0, command, ": ", result.out);
  }
  CHECK(
      shell
          .script("tutti convert ring.json -o back.xml && for f in ring.xml ring.json back.xml; do "
                  "tutti run $f --count 1001 --output $f.out; done && "
                  "diff -r ring.xml.out ring.json.out && diff -r ring.xml.out back.xml.out")
          .status == 0);

  const auto keys_of = [&](const char* file) {
    std::string keys;
    const auto verdict = nlohmann::json::parse(shell.tutti({"verify", file, "--json"}).out);
    for (const auto& item : verdict.items()) keys += item.key() + " ";
    return keys;
  };
  CHECK(keys_of("ring.json") == keys_of("ring.xml"));
  CHECK(shell.tutti({"verify", "ring.json", "--json"}).out ==
        Containing(R"("loads_in":["mscclpp"])"));
  CHECK(shell.tutti({"verify", "ring.xml", "--target", "mscclpp"}).err ==
        Containing("loads no XML"));
}

TEST_CASE("no command accepts a plan that fails verification") {
  const Shell shell;
  REQUIRE(
      shell
          .script(
              R"(tutti compile allreduce_allpairs --target mscclpp | grep -v '"nop"' > racy.json)")
          .status == 0);
  for (const char* command :
       {"verify racy.json", "run racy.json", "bench racy.json", "explain racy.json",
        "simulate racy.json --bytes 1M", "view racy.json -o out", "convert racy.json -o out"}) {
    const CommandResult result = shell.script(std::string("tutti ") + command);
    CHECK_MESSAGE(result.status == 1, command);
    CHECK(result.out == Containing("[race]"));
  }
  CHECK(shell.list() == "racy.json ");
  CHECK(shell.script("head -c 999 racy.json > cut.json; tutti verify cut.json").status == 2);
}

TEST_CASE("synthesize and tune write plans") {
  const Shell shell;
  REQUIRE(shell
              .script("tutti synthesize allgather --topology ring:4 --bytes 1M --target mscclpp -o "
                      "best.json && "
                      "tutti tune broadcast --topology full:2 --nodes 2 --target mscclpp -o tuned")
              .status == 0);
  CHECK(shell.list("tuned") == Containing("broadcast-root0-4ranks-inplace-00.json "));
  CHECK(shell.script("tutti verify best.json tuned/* --target mscclpp").status == 0);
  CHECK(shell.script("cat tuned/*").out == Containing(R"("channel_type": "port")"));
}

}  // namespace
}  // namespace tutti::test
