// Tests the nccl backend with ranks that communicate only by messages, as if on separate hosts.
#include <tutti/runtime/bootstrap/message_bootstrap.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/runtime/driver/nccl_comm.h>
#include <tutti/tests/runtime/cuda/fake_cuda_backends.h>
#include <tutti/tests/runtime/gpu_floats.h>
#include <tutti/tests/support/schedules.h>

#include <latch>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

/// A launcher in which each thread creates its own NCCL communicator and passes it to from_nccl.
void from_callers_comm(int ranks, const RankBody& body, const CommunicatorOptions& options) {
  Communicator::threads(ranks, [&](Communicator& first) {
    const auto callers = nccl::Comm::connect(
        first.rank(), ranks, [&](auto own, auto all) { first.exchange(own, all); },
        {.gpus = {7 - first.rank()}}, /*is_blocking=*/true);
    nccl::Handle handle = nullptr;
    callers->group([&](nccl::Handle own) { handle = own; });
    Communicator second = Communicator::from_nccl(handle, options);
    body(second);
  });
}

/// A launcher that does what `from_mpi` does when the ranks are on several hosts.
void on_several_hosts(int ranks, const RankBody& body, const CommunicatorOptions& options) {
  run_on_transports(ranks, [&](std::unique_ptr<Transport> transport) {
    Communicator communicator = make_gpu_communicator(
        std::make_shared<MessageBootstrap>(std::move(transport), options.timeout), options);
    body(communicator);
  });
}

const BackendConfig from_nccl_config{"from_nccl", {.timeout = 20s}, from_callers_comm};

TEST_CASE("the caller's NCCL communicator gives the ranks and their GPUs") {
  CHECK(run_seeded(built_in("allreduce_ring", "full:3"),
                   {{.part_count = 0}, {DataType::bf16, Op::avg, 70'001}},
                   on_fake_cuda(from_nccl_config)) == "");
  on_fake_cuda(from_nccl_config).run(4, [](Communicator& comm) {
    CHECK(comm.backend() == Backend::nccl);
    CHECK(cuda::Gpu::current() == 7 - comm.rank());
    // This is larger than the 64 KiB that the bootstrap sends in one NCCL message.
    using Large = std::array<int, 20'000>;
    const auto own = std::make_unique<Large>();
    own->back() = comm.rank();
    CHECK(comm.exchange(*own)[3].back() == 3);
    Communicator half = comm.split(comm.rank() / 2, -comm.rank());
    CHECK(half.rank() == 1 - comm.rank() % 2);
    check_allreduce(half);
    check_allreduce(comm);
  });
  CHECK(error_of<UsageError>([] { Communicator::from_nccl(nullptr); }) == Containing("is null"));
}

TEST_CASE("ranks that share no memory move their GPUs' data by NCCL") {
  const BackendConfig multi_host{.options = {.backend = Backend::cuda, .gpus = {0, 1, 2}},
                                 .launcher = on_several_hosts};
  on_fake_cuda(multi_host).run(3, [](Communicator& comm) {
    CHECK(comm.backend() == Backend::nccl);
    check_allreduce(comm);
  });
}

TEST_CASE("NCCL's rejection of two ranks on one GPU is explained") {
  const BackendConfig single_gpu =
      on_fake_cuda({.options = {.backend = Backend::nccl}}, {.gpus = 1});
  CHECK(error_of<EnvironmentError>([&] { single_gpu.run(2, [](Communicator&) {}); }) ==
        Containing("NCCL needs a GPU for each rank"));
}

TEST_CASE("a message from a different call is detected by its signature") {
  std::atomic<int> detections = 0;
  on_fake_cuda(from_nccl_config).run(2, [&](Communicator& comm) {
    check_allreduce(comm);
    const GpuFloats data(comm, 100, 1);
    const std::string error = error_of<Error>([&] {
      comm.allreduce(data.all(), data.all(), comm.rank() == 0 ? Op::sum : Op::max);
      comm.synchronize();
    });
    // The first rank to detect the mismatch aborts NCCL, and its peer may see only that.
    if (error == Containing("different calls"))
      ++detections;
    else
      CHECK(error == Containing("remote process"));
  });
  CHECK(detections > 0);
}

TEST_CASE(
    "the watchdog aborts a stuck NCCL kernel, even while the caller synchronizes the device") {
  BackendConfig short_timeout = from_nccl_config;
  short_timeout.options.timeout = 1s;
  std::latch finished(1);
  on_fake_cuda(short_timeout, {.nccl_reports_peer_aborts = false}).run(2, [&](Communicator& comm) {
    check_allreduce(comm);
    const GpuFloats data(comm, 100, 1);
    if (comm.rank() == 1) return finished.wait();
    const std::shared_ptr<void> on_exit(nullptr, [&](void*) { finished.count_down(); });
    comm.allreduce(data.all(), data.all());
    cuda::Gpu::open(7).synchronize();
    const std::string error = error_of<EnvironmentError>([&] { comm.synchronize(); });
    CHECK(error == Containing("timed out after 1 s: rank 0, block 0"));
    CHECK(error == Containing("waits for a message from rank 1"));
  });
}

TEST_CASE("a rank that fails unblocks its peers in NCCL") {
  on_fake_cuda(from_nccl_config).run(2, [](Communicator& comm) {
    check_allreduce(comm);
    const GpuFloats data(comm, 100, 1);
    const std::string error = error_of<Error>([&] {
      comm.allreduce(data.all(), data.first(100 - comm.rank()));
      comm.synchronize();
    });
    CHECK(error == Containing(comm.rank() == 0 ? "remote process exited" : "rank 1: "));
  });
}

}  // namespace
}  // namespace tutti::test
