// 1 KiB allreduces under LL on 8 ranks of one GPU, replayed from a CUDA graph, so that the time is
// the GPU's and not that of eight threads meeting. Beside it are 1 KiB copies, replayed likewise.
//
//   graph_latency [CALLS]     In the graph; 200 by default.
#include <tutti/compiler/compile.h>
#include <tutti/programs/registry.h>
#include <tutti/tools/workload/seeded_data.h>
#include <tutti/tools/workload/timing.h>
#include <tutti/topologies/catalog.h>

#include <cuda_runtime_api.h>
#include <fmt/core.h>

using namespace tutti;

namespace {

constexpr int ranks = 8;
constexpr int bytes = 1024;
constexpr int replays = 11;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw EnvironmentError(cudaGetErrorString(status));
}

/// Ranks on one GPU share a stream, which rank 0 captures and replays. Gives its microseconds.
double replay(Communicator& communicator, cudaStream_t stream, const std::function<void()>& work) {
  const bool leads = communicator.rank() == 0;
  communicator.barrier();
  if (leads) check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  communicator.barrier();
  work();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t instance = nullptr;
  std::vector<double> times(replays);
  if (leads) {
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&instance, graph, 0));
    for (double& time : times)
      time = microseconds_of([&] {
        check(cudaGraphLaunch(instance, stream));
        check(cudaStreamSynchronize(stream));
      });
    check(cudaGraphExecDestroy(instance));
    check(cudaGraphDestroy(graph));
  }
  communicator.barrier();
  communicator.synchronize();
  return median(times);
}

VerifiedSchedule compile_as_ll(const char* program) {
  const Topology topology = find_topology(fmt::format("full:{}", ranks));
  return compile(find_program(program).record(topology, {"in_place=false"}), topology,
                 {.protocol = Protocol::ll});
}

double time_allreduces(Communicator& communicator, cudaStream_t stream, const char* program,
                       int calls) {
  const Plan plan = communicator.load(compile_as_ll(program), {.in_place = false});
  const Workload workload{.part_count = bytes / sizeof(float)};
  const RankBuffers buffers(communicator, plan.collective(), workload);
  const SeededData data(plan.collective(), communicator.rank(), workload);
  data.prepare(buffers);
  const double microseconds = replay(communicator, stream, [&] {
    for (int call = 0; call < calls; ++call) buffers.run(plan);
  });
  if (const WrongElements wrong = data.check(buffers); wrong.count > 0)
    throw ProgramError(wrong.first);
  return microseconds;
}

double time_copies(Communicator& communicator, cudaStream_t stream, int calls) {
  const Memory from = communicator.allocate(bytes);
  const Memory to = communicator.allocate(bytes);
  return replay(communicator, stream, [&] {
    for (int call = 0; communicator.rank() == 0 && call < calls; ++call)
      check(cudaMemcpyAsync(to.address(), from.address(), bytes, cudaMemcpyDeviceToDevice, stream));
  });
}

void measure(Communicator& communicator, int calls) {
  const bool leads = communicator.rank() == 0;
  cudaStream_t stream = nullptr;
  if (leads) check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  stream = communicator.exchange(stream)[0];
  communicator.use_stream(stream);
  const auto report = [&](const char* name, double microseconds) {
    if (leads) fmt::print("{:<20}{:>10.2f} us\n", name, microseconds / calls);
  };
  for (const char* program : {"allreduce_oneshot", "allreduce_allpairs", "allreduce_tree"})
    report(program, time_allreduces(communicator, stream, program, calls));
  report("copy", time_copies(communicator, stream, calls));
  communicator.barrier();
  if (leads) check(cudaStreamDestroy(stream));
}

}  // namespace

int main(int argc, char** argv) try {
  const int calls = argc > 1 ? std::atoi(argv[1]) : 200;  // NOLINT(cert-err34-c): 0 is refused
  if (calls < 1) throw UsageError("usage: graph_latency [CALLS]");
  Communicator::threads(ranks, [&](Communicator& communicator) { measure(communicator, calls); },
                        {.backend = Backend::cuda, .gpus = {0}});
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
