// Tests BackendContext::copy_strided on fake CUDA and on real GPUs.
#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/cuda/cuda_context.h>
#include <tutti/tests/runtime/gpu_streams.h>
#include <tutti/tests/support/backend_config.h>
#include <tutti/tests/support/reference_copy.h>

#include <thread>

namespace tutti::test {
namespace {

/// Runs `body` with the context of a single rank, once for each GPU backend. A communicator hides
/// its context, so this creates another beside it.
void run_on_gpu_contexts(const std::function<void(Communicator&, BackendContext&)>& body) {
  const auto is_selected = [](const BackendConfig& config) {
    return config.name == "one-gpu" || config.name == "nccl";
  };
  for (const BackendConfig& config : configs_for(1, is_selected)) {
    INFO(config.name);
    CHECK_NOTHROW(config.run(1, [&](Communicator& comm) {
      ShmBootstrap bootstrap(ShmBootstrap::Group::of_threads(1, {config.options.timeout, true}), 0);
      cuda::CudaContext context(bootstrap, config.options, nullptr);
      body(comm, context);
      context.disconnect();
    }));
  }
}

/// A batch with its buffers in GPU memory.
class GpuCopyBatch {
 public:
  GpuCopyBatch(Communicator& comm, const CopyBatch& batch)
      : batch_(batch),
        found_(batch.initial_target()),
        source_(comm.allocate(batch.source().size())),
        target_(comm.allocate(found_.size())) {
    source_.write(0, batch.source());
    target_.write(0, found_);
  }

  std::vector<StridedCopy> copies() const {
    return batch_.copies(static_cast<std::byte*>(source_.address()),
                         static_cast<std::byte*>(target_.address()));
  }

  void check_target() {
    target_.read(0, found_);
    CHECK(batch_.find_error(found_) == "");
  }

 private:
  const CopyBatch& batch_;
  std::vector<std::byte> found_;
  Memory source_;
  Memory target_;
};

TEST_CASE("strided copies on a GPU match the reference") {
  Random random(1);
  std::vector<CopyBatch> batches{every_cast_batch(random), {}};
  for (int type = 0; type < length(data_type_names); type += 3)
    batches.back().add(
        {{nullptr, 1, 80, DataType(type)}, {nullptr, 140, 1, DataType(type)}, 70, 131}, random,
        /*is_aligned=*/false);
  for (int trial = 0; trial < trials(6); ++trial) {
    CopyBatch& batch = batches.emplace_back();
    for (int index = 0; index < 100; ++index)
      batch.add_random(random, index % 20 == 0 ? 40'000 : 1 << index % 12);
  }
  run_on_gpu_contexts([&](Communicator& comm, BackendContext& context) {
    for (const CopyBatch& batch : batches) {
      GpuCopyBatch on_gpu(comm, batch);
      context.copy_strided(on_gpu.copies());
      context.synchronize();
      on_gpu.check_target();
    }
  });
}

TEST_CASE("strided copies on a GPU keep their tables until a stalled stream has read them") {
  // The first batches fit in the ring of tables, and the later ones have to reuse it.
  constexpr std::array sizes{1, 0, 7, max_strided_copies, 2100, 2100, 2100, 2100, 5};
  constexpr int calls_without_waiting = 6;
  Random random(2);
  CopyBatch batch;
  for (const int size : sizes)
    for (int index = 0; index < size; ++index) batch.add({}, random, /*is_aligned=*/true);
  run_on_gpu_contexts([&](Communicator& comm, BackendContext& context) {
    GpuCopyBatch on_gpu(comm, batch);
    const std::vector<StridedCopy> all = on_gpu.copies();
    const auto stream = make_stream();
    context.use_stream(stream.get());
    context.copy_strided({});  // The first call allocates, which may wait for the GPU.
    std::future<void> release;
    auto blocker = std::make_unique<StreamBlocker>(stream.get());
    auto next = all.begin();
    for (int call = 0; call < length(sizes); next += sizes[call++]) {
      if (call == calls_without_waiting)
        release = std::async(std::launch::async, [&] {
          std::this_thread::sleep_for(std::chrono::milliseconds(20));
          blocker.reset();
        });
      context.copy_strided(std::vector(next, next + sizes[call]));
    }
    context.synchronize();
    on_gpu.check_target();
  });
}

TEST_CASE("strided copies on a GPU are in order with the copies on other streams") {
  run_on_gpu_contexts([&](Communicator& comm, BackendContext& context) {
    const Memory memory = comm.allocate(4);
    auto* bytes = static_cast<std::byte*>(memory.address());
    std::array<std::uint8_t, 4> values{7, 0, 0, 0};
    memory.write(0, std::as_bytes(std::span(values)));
    const std::array streams{make_stream(), make_stream(), make_stream()};
    context.copy_strided({});
    {
      const StreamBlocker blocker(streams[0].get());
      context.use_stream(streams[0].get());
      context.copy(bytes + 1, bytes, 1);
      context.use_stream(streams[1].get());
      context.copy_strided(std::array{StridedCopy{{bytes + 1}, {bytes + 2}}});
      context.use_stream(streams[2].get());
      context.copy(bytes + 3, bytes + 2, 1);
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    context.synchronize();
    memory.read(0, std::as_writable_bytes(std::span(values)));
    CHECK(values[3] == 7);
  });
}

TEST_CASE("strided copies on a GPU cannot be captured in a graph") {
  run_on_gpu_contexts([&](Communicator&, BackendContext& context) {
    const auto stream = make_stream();
    context.use_stream(stream.get());
    check_cuda(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal));
    CHECK(error_of<UsageError>([&] { context.copy_strided({}); }) == Containing("cannot capture"));
    cudaGraph_t graph = nullptr;
    check_cuda(cudaStreamEndCapture(stream.get(), &graph));
    check_cuda(cudaGraphDestroy(graph));
  });
}

}  // namespace
}  // namespace tutti::test
