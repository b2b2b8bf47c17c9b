// Tests `tutti tune`.
#include <tutti/runtime/communicator.h>
#include <tutti/tests/tools/command.h>

#include <nlohmann/json.hpp>

#include <algorithm>

namespace tutti::test {
namespace {

using Json = nlohmann::json;

TEST_CASE(
    "a communicator loads a tuned folder, and selects the file that tune lists for each size") {
  const Shell shell;
  for (const std::string target : {"tutti", "msccl"}) {
    const Json table =
        Json::parse(shell
                        .tutti({"tune", "allreduce", "--topology", "ring:3", "--target", target,
                                "--max-bytes", "4M", "-o", target, "--json"})
                        .out);
    CHECK(table.at("files").size() >= 2);
    REQUIRE(!table.at("rows").empty());
    Communicator::threads(3, [&](Communicator& communicator) {
      communicator.load_folder(shell / target);
      for (const Json& row : table.at("rows")) {
        std::vector<std::int32_t> data(row.at("bytes").get<std::size_t>() / 4,
                                       communicator.rank() + 1);
        CHECK(communicator.choice(CollectiveKind::allreduce, data, data).schedule ==
              shell / target + "/" + row.at("file").get<std::string>());
        communicator.allreduce(data, data);
        CHECK(std::ranges::count(data, 6) == std::ssize(data));
      }
    });
  }
}

TEST_CASE("tuning again replaces its own files, and leaves other collectives' alone") {
  const Shell shell;
  const auto tune = [&](const std::string& arguments) {
    return shell.script("tutti tune --topology full:2 -o d " + arguments);
  };
  CHECK(tune("allgather --target msccl").out ==
        Containing("MSCCL_XML_FILES to d/allgather-2ranks-outofplace-00.xml:d/"));
  CHECK(tune("gather root=1 --max-bytes 1K --target rccl").out ==
        Containing("set MSCCL_ALGO_DIR to d, and RCCL_MSCCL_FORCE_ENABLE to 1"));
  CHECK(tune("allgather --max-bytes 1K").status == 0);
  CHECK(shell.list("d") ==
        "allgather-2ranks-outofplace-00.xml gather-root1-2ranks-outofplace-00.xml ");
}

TEST_CASE("a failed tune reports the reason, and leaves no folder") {
  const Shell shell;
  const CommandResult unlinked = shell.tutti({"tune", "gather", "--topology", "ring:5", "-o", "d"});
  CHECK(unlinked.status == 1);
  CHECK(unlinked.err == Containing("ring:5 has no link from rank 2 to rank 0"));
  const CommandResult backwards =
      shell.tutti({"tune", "allgather", "--min-bytes", "2M", "--max-bytes", "1M", "-o", "d"});
  CHECK(backwards.status == 2);
  CHECK(backwards.err == Containing("the smallest size, 2 MiB, is above the largest, 1 MiB"));
  CHECK(shell.list() == "");
}

}  // namespace
}  // namespace tutti::test
