#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/enumerator.h>
#include <tutti/runtime/bootstrap/join_host.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/runtime/comm/impl.h>
#include <tutti/runtime/cpu/host_context.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {

void check_options(int ranks, const CommunicatorOptions& options) {
  if (ranks < 1 || ranks > limits::ranks)
    throw UsageError(fmt::format("a communicator has 1 to {} ranks, not {}", limits::ranks, ranks));
  checked_enumerator(options.backend, backend_names, "Backend");
  if (!(options.timeout.count() > 0)) throw UsageError("the timeout must be more than 0 seconds");
  if (const std::int64_t slice = options.slice_bytes.value_or(1); slice < 1 || slice > 1 << 30)
    throw UsageError("slice_bytes must be 1 byte to 1 GiB");
  if (options.shared_bytes.value_or(1) < 1) throw UsageError("shared_bytes must be more than 0");
  if (options.max_blocks < 1 || options.max_blocks > 256)
    throw UsageError(fmt::format("max_blocks must be 1 to 256, not {}", options.max_blocks));
  if (const std::int64_t bytes = options.staging_bytes.value_or(1 << 30);
      bytes < 64 << 10 || bytes > 1 << 30)
    throw UsageError(fmt::format("staging_bytes must be 64 KiB to 1 GiB, not {}", bytes));
  if (!options.gpus.empty() && !uses_gpus(options.backend))
    throw UsageError(fmt::format("the {} backend uses no GPUs", name(options.backend)),
                     "choose the cuda or nccl backend");
}

void check_options_without_mpi(int ranks, const CommunicatorOptions& options) {
  check_options(ranks, options);
  if (options.backend == Backend::mpi)
    throw UsageError("the mpi backend needs an MPI communicator", "use Communicator::from_mpi");
}

std::shared_ptr<Bootstrap> join_hosts(std::shared_ptr<MessageBootstrap> bootstrap,
                                      CommunicatorOptions options, const PackedError& own_error) {
  // A communicator that is to use only NCCL needs no shared memory, just as one that uses only MPI.
  if (bootstrap->is_nccl() && options.backend == Backend::nccl) options.backend = Backend::mpi;
  const std::shared_ptr<Transport>& transport = bootstrap->transport();
  HostGroup group =
      join_host(bootstrap->rank(), bootstrap->ranks(), bootstrap->allgather_function(), options,
                own_error, transport->progress_application() ? transport : nullptr);
  if (group.is_one_host()) return group.local;
  bootstrap->set_hosts(std::move(group));
  return bootstrap;
}

Communicator make_communicator(std::shared_ptr<Bootstrap> bootstrap,
                               const CommunicatorOptions& options, const PackedError& own_error) {
  if (auto messages = std::dynamic_pointer_cast<MessageBootstrap>(bootstrap))
    bootstrap = join_hosts(std::move(messages), options, own_error);
  if (uses_gpus(options.backend)) return make_gpu_communicator(std::move(bootstrap), options);

  auto* shm = dynamic_cast<ShmBootstrap*>(bootstrap.get());
  std::unique_ptr<BackendContext> context =
      shm != nullptr
          ? cpu::make_shm_context(*shm, options)
          : cpu::make_message_context(dynamic_cast<MessageBootstrap&>(*bootstrap), options);
  return finish_communicator(
      std::make_unique<Communicator::Impl>(std::move(bootstrap), std::move(context), options));
}

Communicator Communicator::from_allgather(int rank, int ranks, const Allgather& allgather,
                                          const CommunicatorOptions& options) {
  check_options(ranks, {});
  if (rank < 0 || rank >= ranks)
    throw UsageError(fmt::format("rank {} is not one of the ranks 0 to {}", rank, ranks - 1));
  const PackedError error = capture_error([&] { check_options_without_mpi(ranks, options); });
  if (const HostGroup group = join_host(rank, ranks, allgather, options, error);
      group.is_one_host())
    return make_communicator(group.local, options);
  if (uses_gpus(options.backend)) return make_nccl_communicator(rank, ranks, allgather, options);
  throw EnvironmentError("the ranks are on several hosts, so they cannot share memory",
                         "use Communicator::from_mpi");
}

Communicator Communicator::from_transport(std::unique_ptr<Transport> transport,
                                          const CommunicatorOptions& options) {
  check_options(transport->ranks(), {.timeout = options.timeout});
  const PackedError error = capture_error([&] { check_options(transport->ranks(), options); });
  return make_communicator(
      std::make_shared<MessageBootstrap>(std::move(transport), options.timeout), options, error);
}

}  // namespace tutti
