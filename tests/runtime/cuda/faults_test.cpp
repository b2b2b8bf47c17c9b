// What the ranks on GPUs are told of each fault.
#include <tutti/tests/runtime/cuda/fake_cuda_backends.h>
#include <tutti/tests/runtime/gpu_floats.h>
#include <tutti/tests/support/schedules.h>

#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

const Machine threads{"threads", {.backend = Backend::cuda, .timeout = 1h}};
const Machine processes{
    "processes", {.backend = Backend::cuda, .timeout = 1h}, Communicator::processes};
const Machine by_nccl{"nccl", {.backend = Backend::nccl, .timeout = 1h}};

void one_sum(Communicator& comm) { sum_ones(comm); }

template <class E>
std::string error_on(const Machine& machine, const fake_cuda::Settings& settings,
                     const Body& body = one_sum) {
  return error_of<E>([&] { on_stand_in(machine, settings).run(2, body); });
}

TEST_CASE("a machine with no driver or no GPU is told from one that lacks the GPU asked for") {
  for (Machine machine : {threads, processes, by_nccl}) {
    INFO(machine.name);
    CHECK(error_on<EnvironmentError>(machine, {.has_driver = false}) ==
          Containing("no CUDA driver"));
    CHECK(error_on<EnvironmentError>(machine, {.gpus = 0}) ==
          Containing("there is no GPU to run on"));
    machine.options.gpus = {0, 2};
    CHECK(error_on<UsageError>(machine, {.gpus = 2}) ==
          Containing("there is no GPU 2: this process sees 2 GPUs"));
  }
}

TEST_CASE("a buffer on the host or on another GPU is refused before any launch") {
  for (const Machine& machine : {threads, processes, by_nccl})
    for (const bool is_on_host : {true, false}) {
      INFO(machine.name);
      const auto body = [&](Communicator& comm) {
        sum_ones(comm, 8);
        const GpuFloats own(comm, 8, 1);
        std::vector<float> host(8);
        void* foreign = nullptr;
        cudaSetDevice(7);
        cudaMalloc(&foreign, 32);
        const std::shared_ptr<void> owner(foreign, cudaFree);
        const Output stray{is_on_host ? host.data() : foreign, 8, DataType::f32};
        const Output data = comm.rank() == 1 ? stray : own.all();
        comm.allreduce(data, data);
        comm.synchronize();
      };
      CHECK(error_on<UsageError>(machine, {}, body) ==
            Containing("rank 1: a buffer is not in the memory of GPU 1"));
    }
}

/// What `work` writes to standard error.
std::string messages_of(const std::function<void()>& work) {
  const TemporaryFolder folder;
  const int original = ::dup(STDERR_FILENO);
  const int file = ::open(folder.write("messages", "").c_str(), O_WRONLY);
  if (original < 0 || file < 0) throw EnvironmentError("cannot redirect standard error");
  ::dup2(file, STDERR_FILENO);
  CHECK_NOTHROW(work());
  ::dup2(original, STDERR_FILENO);
  ::close(file);
  ::close(original);
  return folder.read("messages");
}

TEST_CASE("without peer access the communicator uses NCCL, and says so") {
  const fake_cuda::Settings apart{.has_peer_access = [](int, int) { return false; }};
  const auto uses_nccl = [](Communicator& comm) {
    require(comm.backend() == Backend::nccl, "it claims to use cuda");
    sum_ones(comm);
  };
  CHECK(messages_of([&] { on_stand_in(threads, apart).run(2, uses_nccl); }) ==
        "tutti: warning: the GPUs of ranks 0 and 1 have no peer access, so this communicator uses "
        "NCCL\n");
  CHECK(messages_of([&] { on_stand_in(by_nccl, apart).run(2, uses_nccl); }) == "");
  // The stand-in's NCCL does not reach from one process to another, so these go only so far.
  Machine impatient = processes;
  impatient.options.timeout = 1s;
  CHECK(messages_of([&] {
          CHECK(error_on<EnvironmentError>(impatient, apart) ==
                Containing("waits for NCCL to start"));
        }) == Containing("so this communicator uses NCCL"));
}

TEST_CASE("peer access that is granted but does not work is found out at set-up") {
  for (const Machine& machine : {threads, processes})
    CHECK(error_on<EnvironmentError>(machine, {.drops_peer_writes = true}) ==
          Containing("does not arrive"));
}

TEST_CASE("only the GPUs that a schedule joins need peer access, and other schedules use NCCL") {
  const fake_cuda::Settings ring{.has_peer_access = [](int a, int b) { return (a + b) % 2 == 1; }};
  for (const Machine& machine : {threads, processes})
    CHECK(messages_of([&] {
            CHECK(run_seeded(built_in("allreduce_ring", "ring:4"), {{.part_count = 99}},
                             on_stand_in(machine, ring)) == "");
          }) == "");
  const auto both = [](Communicator& comm) {
    const Plan plan = comm.load(built_in("allreduce_ring", "ring:4", {}, {.max_bytes = 8}));
    const GpuFloats data(comm, 100, 1);
    for (int turn = 0; turn < 2; ++turn) {
      comm.run(plan, data.all(), data.all());
      comm.allreduce(data.all(), data.all());
    }
    comm.synchronize();
    data.require_all(256);
  };
  CHECK(messages_of([&] { on_stand_in(threads, ring).run(4, both); }) ==
        Containing(
            "ranks 0 and 2 have no peer access, so each schedule that joins such ranks uses NCCL"));
}

TEST_CASE("a kernel that waits in vain ends at its deadline, and names its step") {
  for (const Protocol protocol : {Protocol::simple, Protocol::ll})
    for (Machine machine : {threads, processes}) {
      INFO(machine.name);
      machine.options.timeout = 1s;
      const VerifiedSchedule tree =
          built_in("broadcast_tree", "full:2", {}, {.protocol = protocol});
      const std::string error =
          error_on<EnvironmentError>(machine, {.dead_block = 0}, [&](Communicator& comm) {
            const Plan plan = comm.load(tree);
            const GpuFloats data(comm, 8, 1);
            comm.run(plan, data.all(), data.all());
            comm.synchronize();
            if (comm.rank() == 0) std::this_thread::sleep_for(1200ms);
          });
      CHECK(error == Containing("timed out after 1 s: rank 1, block 0, step 0 ("));
      CHECK(error == Containing("waits for a message from rank 0"));
    }
}

TEST_CASE("ranks on GPUs that disagree on a call are told so") {
  for (const Machine& machine : {threads, processes, by_nccl})
    for (const int count : {8, 20'000}) {
      INFO(machine.name, " ", count);
      const auto differ = [&](const std::function<void(Communicator&, Output)>& call) {
        return error_on<UsageError>(machine, {}, [&](Communicator& comm) {
          sum_ones(comm, count);
          const GpuFloats data(comm, count, 1);
          call(comm, data.all());
          comm.synchronize();
        });
      };
      CHECK(differ([](Communicator& comm, Output data) {
              comm.allreduce(data, data, comm.rank() == 0 ? Op::sum : Op::max);
            }) == Containing("but rank 1 calls allreduce (max of"));
      CHECK(differ([](Communicator& comm, Output data) {
              data.count -= 2 * comm.rank();
              comm.allreduce(data, data);
            }) == Containing("but rank 1 calls allreduce (sum of " + std::to_string(count - 2)));
      CHECK(differ([](Communicator& comm, Output data) {
              if (comm.rank() == 1) data.type = DataType::i32;
              comm.allreduce(data, data);
            }) == Containing(" i32 "));
    }
}

TEST_CASE("the kernel of a rank whose peer is killed ends long before its deadline") {
  const fake_cuda::FakeCuda gpus;
  const TemporaryFolder folder;
  const auto body = [&](Communicator& comm) {
    sum_ones(comm);
    comm.barrier();
    if (comm.rank() == 1) std::raise(SIGKILL);
    folder.write("error", error_of<EnvironmentError>([&] { sum_ones(comm); }));
  };
  CHECK(error_of<EnvironmentError>([&] { processes.run(2, body); }) == Containing("rank 1"));
  CHECK(folder.read("error") == Containing("a peer is lost: rank 0, block 0"));
}

TEST_CASE("a process that has used CUDA is told that it cannot fork ranks") {
  const fake_cuda::FakeCuda gpus;
  threads.run(2, one_sum);
  CHECK(error_of<EnvironmentError>([&] { processes.run(2, one_sum); }) ==
        Containing("a process that has used CUDA cannot fork"));
}

TEST_CASE("streams that cannot work are refused") {
  const auto per_thread = [](Communicator& comm) {
    comm.use_stream(cudaStreamPerThread);
    sum_ones(comm);
  };
  CHECK(error_on<UsageError>(threads, {}, per_thread) == Containing("one thread launches for all"));
  CHECK(error_on<UsageError>(by_nccl, {}, per_thread) == Containing("a thread of its own"));
  CHECK(error_on<UsageError>(processes, {}, per_thread) == "nothing was thrown");
  CHECK(error_on<UsageError>({}, {}, per_thread) == Containing("stream"));
  CHECK(error_on<EnvironmentError>(threads, {}, [](Communicator& comm) {
          cudaStream_t stream = nullptr;
          cudaSetDevice(7);
          cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
          const std::shared_ptr<CUstream_st> owner(stream, cudaStreamDestroy);
          comm.use_stream(stream);
          sum_ones(comm);
        }) == Containing("cannot launch the kernel: invalid resource handle"));
}

TEST_CASE("too many ranks in one process are refused") {
  CHECK(error_of<UsageError>([] { on_stand_in(threads).run(129, [](Communicator&) {}); }) ==
        Containing("at most 128 ranks in one process, not 129"));
}

}  // namespace
}  // namespace tutti::test
