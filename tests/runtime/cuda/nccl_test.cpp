// The nccl back end, where its ranks have no other way to meet.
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

/// Each thread makes an NCCL communicator of its own, and hands that over.
void from_callers_comm(int ranks, const Body& body, const CommunicatorOptions& options) {
  Communicator::threads(ranks, [&](Communicator& first) {
    const auto callers = nccl::Comm::connect(
        first.rank(), ranks, [&](auto own, auto all) { first.exchange(own, all); },
        {.gpus = {7 - first.rank()}}, /*blocks=*/true);
    nccl::Handle handle = nullptr;
    callers->group([&](nccl::Handle own) { handle = own; });
    Communicator second = Communicator::from_nccl(handle, options);
    body(second);
  });
}

/// As `from_mpi` goes on, once it has found the ranks to be on several hosts.
void on_several_hosts(int ranks, const Body& body, const CommunicatorOptions& options) {
  run_on_transports(ranks, [&](std::unique_ptr<Transport> transport) {
    Communicator communicator = make_gpu_communicator(
        std::make_shared<MessageBootstrap>(std::move(transport), options.timeout), options);
    body(communicator);
  });
}

const Machine lone{"from_nccl", {.timeout = 20s}, from_callers_comm};

TEST_CASE("the caller's NCCL communicator gives the ranks and their GPUs") {
  CHECK(run_seeded(built_in("allreduce_ring", "full:3"),
                   {{.part_count = 0}, {DataType::bf16, Op::avg, 70'001}},
                   on_stand_in(lone)) == "");
  on_stand_in(lone).run(4, [](Communicator& comm) {
    CHECK(comm.backend() == Backend::nccl);
    CHECK(cuda::Gpu::current() == 7 - comm.rank());
    using Large = std::array<int, 20'000>;  // more than one piece
    const auto own = std::make_unique<Large>();
    own->back() = comm.rank();
    CHECK(comm.exchange(*own)[3].back() == 3);
    Communicator half = comm.split(comm.rank() / 2, -comm.rank());
    CHECK(half.rank() == 1 - comm.rank() % 2);
    sum_ones(half);
    sum_ones(comm);
  });
  CHECK(error_of<UsageError>([] { Communicator::from_nccl(nullptr); }) == Containing("is null"));
}

TEST_CASE("ranks that share no memory move their GPUs' data by NCCL") {
  const Machine apart{.options = {.backend = Backend::cuda, .gpus = {0, 1, 2}},
                      .launcher = on_several_hosts};
  on_stand_in(apart).run(3, [](Communicator& comm) {
    CHECK(comm.backend() == Backend::nccl);
    sum_ones(comm);
  });
}

TEST_CASE("NCCL's refusal of two ranks on one GPU is explained") {
  const Machine crowded = on_stand_in({.options = {.backend = Backend::nccl}}, {.gpus = 1});
  CHECK(error_of<EnvironmentError>([&] { crowded.run(2, [](Communicator&) {}); }) ==
        Containing("NCCL needs a GPU for each rank"));
}

TEST_CASE("a message of another call is found by its signature") {
  on_stand_in(lone).run(2, [](Communicator& comm) {
    sum_ones(comm);
    const GpuFloats data(comm, 100, 1);
    const std::string error = error_of<Error>([&] {
      comm.allreduce(data.all(), data.all(), comm.rank() == 0 ? Op::sum : Op::max);
      comm.synchronize();
    });
    const bool was_second = error == Containing("remote process");
    CHECK_MESSAGE((was_second || error == Containing("different calls")), error);
  });
}

TEST_CASE("the watchdog ends an NCCL kernel that waits in vain, even under the caller's own wait") {
  Machine impatient = lone;
  impatient.options.timeout = 1s;
  std::latch is_over(1);
  on_stand_in(impatient, {.nccl_tells_of_aborts = false}).run(2, [&](Communicator& comm) {
    sum_ones(comm);
    const GpuFloats data(comm, 100, 1);
    if (comm.rank() == 1) return is_over.wait();
    const std::shared_ptr<void> on_exit(nullptr, [&](void*) { is_over.count_down(); });
    comm.allreduce(data.all(), data.all());
    cuda::Gpu::open(7).synchronize();
    const std::string error = error_of<EnvironmentError>([&] { comm.synchronize(); });
    CHECK(error == Containing("timed out after 1 s: rank 0, block 0"));
    CHECK(error == Containing("waits for a message from rank 1"));
  });
}

TEST_CASE("a rank that fails takes its peers out of NCCL") {
  on_stand_in(lone).run(2, [](Communicator& comm) {
    sum_ones(comm);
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
