// Tests what a communicator does with a transfer that is wrong, or whose peer fails.
#include <tutti/tests/runtime/launchers.h>

#include <csignal>

namespace tutti::test {
namespace {

constexpr std::array transfer_launchers{thread_launcher, process_launcher, hosts_launcher};

void require_text(const std::string& text, const std::string& expected) {
  require(text == expected, "the text is: " + text);
}

/// Copies the two halves of 8 floats to both of two ranks.
struct GatheredHalves {
  explicit GatheredHalves(Communicator& comm)
      : plan(comm.plan_transfer(std::array{TensorDesc{"w", Layout::parse("8", "2", "S(0)")}},
                                std::array{TensorDesc{"w", Layout::parse("8", "2", "R")}})),
        half(4, static_cast<float>(comm.rank() + 1)) {}

  TransferPlan plan;
  std::vector<float> half;
  std::vector<float> whole = std::vector<float>(8);
  LocalTensor source{half.data(), DataType::f32, {4}};
  LocalTensor target{whole.data(), DataType::f32, {8}};
};

TEST_CASE("every rank gets the mismatches of all ranks, and the communicator stays usable") {
  const auto body = [](Communicator& comm) {
    const Layout rows = Layout::parse("6", "3", "S(0)");
    std::vector<TensorDesc> sources{{"a", rows, comm.rank() == 2 ? DataType::f16 : DataType::f32}};
    if (comm.rank() == 0) sources.push_back({"b", rows});
    const std::vector<TensorDesc> targets{{"a", rows}, {"b", rows}, {"c", rows}};
    const std::vector<std::string> errors(comm.rank() > 0 ? 1 : 0, "the caller objects");
    require_text(error_of<UsageError>([&] { comm.plan_transfer(sources, targets, {}, errors); }),
                 R"(error: the transfer has 5 problems, and nothing was written
note: rank 1: the caller objects
note: rank 2: the caller objects
note: source 'a' is f32 6 on mesh 3 as S(0) on rank 0, but f16 6 on mesh 3 as S(0) on rank 2
note: source 'b' has a shard on ranks 1-2, but is not listed there
note: target 'c' has no source)");
    require_contains(error_of<UsageError>([&] {
                       comm.plan_transfer({}, {}, {.allow_unused_sources = comm.rank() == 2});
                     }),
                     "ranks 0 and 2 plan the transfer with different options");
    require_contains(
        error_of<UsageError>([&] { comm.plan_transfer({}, {}, {.staging_bytes = 1}); }),
        "ranks 0-2: staging_bytes must be from 64 KiB to 4 GiB, not 1");
    comm.run(comm.plan_transfer({}, {}), {}, {});
  };
  for (const Launcher& launcher : transfer_launchers)
    CHECK_NOTHROW(launcher.run(3, body, small_shm_options));
}

TEST_CASE("a tensor that is not as planned fails the run on all ranks, before any write") {
  const auto body = [](Communicator& comm) {
    GatheredHalves transfer(comm);
    const auto require_refused = [&](LocalTensor source, LocalTensor target, const char* text) {
      if (comm.rank() == 0) std::tie(source, target) = std::tie(transfer.source, transfer.target);
      require_contains(
          error_of<UsageError>([&] { comm.run(transfer.plan, {&source, 1}, {&target, 1}); }),
          std::string("note: rank 1: ") + text);
      require(transfer.whole == std::vector<float>(8), "the target was written");
    };
    const auto [source, target] = std::pair(transfer.source, transfer.target);
    require_refused({source.data, DataType::bf16, {4}}, target,
                    "source 'w' is bf16, but was planned as f32");
    require_refused(source, {target.data, DataType::f32, {2, 4}},
                    "target 'w' has the local shape 2x4, but its layout gives 8");
    require_refused({nullptr, DataType::f32, {4}}, target, "source 'w' has no memory");
    require_refused({static_cast<char*>(source.data) + 1, DataType::f32, {4}}, target,
                    "source 'w' is not aligned");
    require_refused({source.data, DataType::f32, {4}, {-1}}, target,
                    "source 'w' has the invalid strides [-1]");
    require_refused(source, {target.data, DataType::f32, {8}, {0}},
                    "target 'w' has the strides [0], with which its elements may overlap");
    require_refused({&transfer.whole[4], DataType::f32, {4}}, target,
                    "target 'w' shares memory with source 'w'");
    require_contains(error_of<UsageError>([&] { comm.run(transfer.plan, {}, {&target, 1}); }),
                     "ranks 0-1: the run has 0 sources and 1 targets, but the plan has 1 and 1");
    comm.run(transfer.plan, {&source, 1}, {&target, 1});
    require(transfer.whole == std::vector<float>{1, 1, 1, 1, 2, 2, 2, 2}, "the target is wrong");
  };
  for (const Launcher& launcher : transfer_launchers)
    CHECK_NOTHROW(launcher.run(2, body, small_shm_options));
}

TEST_CASE("ranks that run different transfers get an error") {
  const auto body = [](Communicator& comm) {
    const std::array transfers{GatheredHalves(comm), GatheredHalves(comm)};
    const GatheredHalves& own = transfers[comm.rank()];
    comm.run(own.plan, {&own.source, 1}, {&own.target, 1});
  };
  CHECK(error_of<UsageError>([&] { Communicator::threads(2, body); }) ==
        Containing("ranks 0 and 1 call transfer with different plans"));
}

TEST_CASE("a tensor with no mesh is replicated on the ranks that list it") {
  Communicator::threads(4, [](Communicator& comm) {
    const bool is_source = comm.rank() % 2 == 0;
    const std::array descs{
        TensorDesc{.name = "norm", .layout = Layout::parse("2", "1", "R"), .infers_mesh = true}};
    std::vector<float> data(2, is_source ? 7 : 0);
    const std::array tensors{LocalTensor{data.data(), DataType::f32, {2}}};
    const std::size_t sources = is_source ? 1 : 0;
    const TransferPlan plan =
        comm.plan_transfer(std::span(descs).first(sources), std::span(descs).subspan(sources));
    comm.run(plan, std::span(tensors).first(sources), std::span(tensors).subspan(sources));
    CHECK(data == std::vector<float>{7, 7});
    CHECK(plan.schedule().traffic()[comm.rank()].sent_bytes == (is_source ? 8 : 0));
  });
}

TEST_CASE("listings on disjoint meshes are replicas, and a rank outside them must pass no data") {
  Communicator::threads(5, [](Communicator& comm) {
    const std::array sources{TensorDesc{"w", Layout::parse("2", "[4]", "R")}};
    const auto plan_for = [&](const char* other_mesh) {
      const Layout layout = Layout::parse("2", comm.rank() < 2 ? "[0,1]" : other_mesh, "S(0)");
      return comm.plan_transfer(sources, std::array{TensorDesc{"w", layout}});
    };
    CHECK(error_of<UsageError>([&] { plan_for("[1,2]"); }) == Containing("on mesh [1,2] as S(0)"));
    const TransferPlan plan = plan_for("[3,2]");
    std::array<float, 3> data{10, 20, 0};
    std::array tensors{LocalTensor{}, LocalTensor{&data[2], DataType::f32, {1}}};
    if (comm.rank() == 4) tensors[0] = {data.data(), DataType::f32, {2}};
    const auto run = [&] { comm.run(plan, {tensors.data(), 1}, {&tensors[1], 1}); };
    CHECK(
        error_of<UsageError>(run) ==
        Containing("rank 4: target 'w' has the local shape 1, but its layout gives this rank no"));
    if (comm.rank() == 4) tensors[1] = {};
    run();
    CHECK(data[2] == std::array<float, 5>{10, 20, 20, 10, 0}[comm.rank()]);
  });
}

TEST_CASE("long lists of tensors reach the ranks that have none of them") {
  const auto body = [](Communicator& comm) {
    std::vector<TensorDesc> descs;
    const Layout layout = Layout::parse("4", comm.rank() < 2 ? "2" : "[2]", "R");
    for (int number = 0; number < 1500; ++number)
      descs.push_back({"model.layers." + std::to_string(number) + ".weight", layout});
    const TransferPlan plan =
        comm.rank() < 2 ? comm.plan_transfer(descs, {}) : comm.plan_transfer({}, descs);
    require(plan.schedule().traffic()[2].received_bytes == 24'000, "a tensor is missing");
  };
  for (const Launcher& launcher : transfer_launchers)
    CHECK_NOTHROW(launcher.run(3, body, small_shm_options));
}

TEST_CASE("a rank that is killed during a transfer is named at once") {
  const auto errors_seen = make_shared_counter();
  const auto body = [&](Communicator& comm) {
    constexpr int count = 1 << 20;
    const TransferPlan plan =
        comm.plan_transfer(std::array{TensorDesc{"w", Layout({count}, Mesh({1}, {1}), {{}})}},
                           std::array{TensorDesc{"w", Layout({count}, Mesh({1}, {0}), {{}})}},
                           {.staging_bytes = 64 << 10});
    const Memory memory = comm.allocate(count * sizeof(float));
    if (comm.rank() == 1) {
      std::signal(SIGSEGV, [](int) { std::raise(SIGKILL); });
      ::mprotect(memory.address() + count, count, PROT_NONE);
    }
    const std::array tensors{LocalTensor{memory.address(), DataType::f32, {count}}};
    const std::array<LocalTensor, 1> absent{};
    if (error_of<EnvironmentError>([&] {
          comm.rank() == 1 ? comm.run(plan, tensors, absent) : comm.run(plan, absent, tensors);
        }) == Containing("a peer is lost: rank 0 waits for"))
      ++*errors_seen;
  };
  CHECK(error_of<EnvironmentError>([&] { Communicator::processes(2, body); }) ==
        "error: rank 1 was killed by signal 9");
  CHECK(*errors_seen == 1);
}

}  // namespace
}  // namespace tutti::test
