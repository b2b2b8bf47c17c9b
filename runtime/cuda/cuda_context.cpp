#include <tutti/runtime/common/staging.h>
#include <tutti/runtime/cuda/cuda_context.h>
#include <tutti/runtime/cuda/nccl_executor.h>
#include <tutti/runtime/cuda/peer_executor.h>
#include <tutti/runtime/p2p/nccl_p2p.h>
#include <tutti/runtime/p2p/p2p_engine.h>
#include <tutti/runtime/p2p/shm_p2p.h>

#include <fmt/core.h>

#include <thread>

namespace tutti::cuda {
namespace {

/// Throws unless all ranks pass the same options. The ranks compute each other's addresses from
/// these options.
void require_same_options(Bootstrap& bootstrap, const CommunicatorOptions& options) {
  const std::array<std::int64_t, 3> own{options.max_blocks, options.staging_bytes.value_or(0),
                                        options.zero_copy ? 1 : 0};
  const auto all = bootstrap.allgather(own);
  for (int rank = 0; rank < length(all); ++rank)
    if (all[rank] != all[0])
      throw UsageError(
          fmt::format("ranks 0 and {} differ in max_blocks, staging_bytes or zero_copy", rank));
}

StreamRef make_stream_ref(cudaStream_t handle) {
  static std::atomic<std::uint64_t> last_id;
  return {handle, ++last_id};
}

}  // namespace

CudaContext::CudaContext(Bootstrap& bootstrap, const CommunicatorOptions& options,
                         const std::shared_ptr<nccl::Comm>& bootstrap_comm)
    : local_(bootstrap, options), allocator_(make_device_allocator(local_.gpu)) {
  require_same_options(bootstrap, options);
  auto* shm = dynamic_cast<ShmBootstrap*>(&bootstrap);
  if (options.backend == Backend::cuda && shm != nullptr) connect_peers(*shm);
  if (!peers_) connect_nccl(bootstrap_comm);
}

// NCCL runs the calls of one communicator in order. So sends and receives get a second one, which
// lets collectives run while messages are pending.
void CudaContext::connect_nccl(const std::shared_ptr<nccl::Comm>& bootstrap_comm) {
  nccl_ = std::make_unique<NcclConnection>(local_, bootstrap_comm);
  try {
    p2p_comm_ = nccl_->connect_comm();
    // Create the engines and the copier now, because they allocate pinned memory.
    local_.bootstrap.run_on_all_ranks([&] {
      for (const TrafficClass traffic : {collective_traffic, p2p_traffic}) engine(traffic);
      copier_.emplace(local_);
    });
  } catch (...) {
    nccl_->disconnect();
    throw;
  }
}

std::shared_ptr<P2pEngine> CudaContext::make_engine(TrafficClass traffic) {
  Bootstrap& bootstrap = local_.bootstrap;
  std::unique_ptr<BufferAccess> buffers = make_buffer_access(
      local_, traffic, peers_ ? peers_->fifos() : nccl_->fifos(), registry(), /*has_nccl=*/!peers_);
  std::unique_ptr<P2pTransport> local;
  if (bootstrap.local() != nullptr)
    local = make_shm_p2p(bootstrap, traffic, *buffers, local_.options);
  std::unique_ptr<P2pTransport> remote;
  if (!peers_)
    remote = nccl::make_p2p(bootstrap, traffic == p2p_traffic ? p2p_comm_ : nccl_->shared_comm());
  return std::make_shared<P2pEngine>(bootstrap, traffic, std::move(buffers), std::move(local),
                                     std::move(remote));
}

std::string_view CudaContext::transport_to(int peer) const {
  if (peers_ ? peers_->fifos().pools[peer] == nullptr : !nccl_->is_mapped(peer)) return "NCCL";
  return as_threads(local_.bootstrap) != nullptr ? "peer access" : "CUDA IPC";
}

void CudaContext::connect_peers(ShmBootstrap& bootstrap) {
  if (bootstrap.ranks() > max_ranks)
    throw UsageError(fmt::format("the cuda backend runs at most {} ranks {}, not {}", max_ranks,
                                 bootstrap.are_threads() ? "in one process" : "on one host",
                                 bootstrap.ranks()));
  peers_ = std::make_unique<PeerConnections>(local_, bootstrap);
  try {
    peers_->connect();
    if (const auto isolated = peers_->find_isolated_rank()) {
      warn_nccl_fallback(*isolated, "this communicator");
      peers_->release();
      peers_.reset();
    }
  } catch (...) {
    peers_->disconnect();
    throw;
  }
}

void CudaContext::warn_nccl_fallback(RankPair ranks, std::string_view subject) const {
  if (local_.bootstrap.rank() == 0)
    fmt::print(stderr,
               "tutti: warning: the GPUs of ranks {} and {} have no peer access, so {} uses NCCL\n",
               ranks[0], ranks[1], subject);
}

/// Runs `attempt`, and retries it if it throws while a region that the application has released is
/// not yet freed. Such a region keeps its GPU memory and its registry entry until the peers have
/// unmapped it, so an allocation or registration that fails now may succeed soon. A failure is
/// final once no such region is left, or the timeout has expired.
void CudaContext::retry_while_unmapping(const std::function<void()>& attempt) const {
  const auto start = std::chrono::steady_clock::now();
  while (registry()->has_released_regions() &&
         std::chrono::steady_clock::now() - start < local_.bootstrap.timeout()) {
    if (!capture_error(std::cref(attempt)).unpack()) return;
    local_.bootstrap.poll_peers();
    registry()->progress();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  attempt();
}

std::shared_ptr<std::byte> CudaContext::allocate(std::size_t bytes) {
  if (bytes == 0 || bytes > INT64_MAX / 2) return allocator_->allocate(bytes);
  // Across hosts there is no registry, but a split of the ranks of one host may export the memory.
  if (registry() == nullptr)
    return allocator_->allocate(round_up(static_cast<std::int64_t>(bytes),
                                         !peers_ && nccl_->maps_pools() ? ipc_page_bytes : 1));
  const bool is_exported = !registry()->is_full();
  const std::size_t rounded =
      round_up(static_cast<std::int64_t>(bytes), is_exported ? ipc_page_bytes : 1);
  OwnedMemory memory;
  retry_while_unmapping([&] { memory = allocator_->allocate(rounded); });
  if (is_exported) registry()->add(find_region(memory.get(), bytes));
  return memory;
}

std::shared_ptr<std::byte> CudaContext::register_memory(std::byte* data, std::size_t bytes) {
  OwnedMemory memory = allocator_->register_memory(data, bytes);
  if (registry() == nullptr || bytes == 0) return memory;
  retry_while_unmapping([&] {
    if (registry()->add(find_region(data, bytes)) == none)
      throw UsageError(
          fmt::format("rank {}: at most {} regions can be allocated or registered at once",
                      local_.bootstrap.rank(), IpcRegistry::max_regions),
          "register one large allocation, and divide it yourself");
  });
  return memory;
}

bool CudaContext::is_unregistered(const void* data, std::size_t bytes) const {
  if (!peers_ || !peers_->allows_direct_access()) return true;
  return !peers_->share_one_gpu() && !find_region(data, bytes);
}

PlanSet CudaContext::lower(const PlanSource& source) const {
  using enum AccessMode;
  const auto lower_with = [](const PlanSource::Lower& lower, AccessMode access, SyncMode sync) {
    std::shared_ptr<const LoadedPlan> plan = lower(device_lowering(access, sync));
    require_encodable(*plan);
    return plan;
  };
  if (peers_ && source.prefers_low_latency && !source.has_boxes)
    if (auto flagged = lower_with(source.lower, staged, SyncMode::flags);
        peers_->slicer().fits_low_latency(*flagged) && !peers_->find_missing_link(*flagged))
      return {.flagged = std::move(flagged)};

  PlanSet plans;
  const PlanSource::Lower& lower_for_unregistered = source.lower_for_unregistered;
  if (peers_ && peers_->allows_direct_access()) {
    plans.direct = lower_with(source.lower, direct, SyncMode::signals);
    if (!peers_->share_one_gpu())
      plans.staged = lower_with(source.lower, staged, SyncMode::signals);
    if (!peers_->share_one_gpu() && lower_for_unregistered)
      plans.staged_for_unregistered = lower_with(lower_for_unregistered, staged, SyncMode::signals);
  } else {
    plans.staged = lower_with(lower_for_unregistered ? lower_for_unregistered : source.lower,
                              staged, SyncMode::signals);
    if (peers_) plans.missing_link = peers_->find_missing_link(*plans.staged);
    if (!peers_ || plans.missing_link) {
      require_staging(std::max<std::int64_t>(plans.staged->summary().max_round_chunks,
                                             plans.staged->summary().max_op_chunks) *
                          vector_bytes,
                      NcclConnection::staging_bytes(local_.options));
      return plans;
    }
  }
  for (const auto& plan : {plans.direct, plans.staged, plans.staged_for_unregistered})
    if (plan) peers_->slicer().require_fit(*plan);
  return plans;
}

std::unique_ptr<Executor> CudaContext::make_executor(const PlanSet& plans) {
  local_.free_unused_plans();
  if (registry() != nullptr) {
    // Map the regions that the ranks have allocated so far, so that the first call can use direct
    // access.
    registry()->progress();
    local_.bootstrap.barrier();
  }
  if (peers_) {
    if (!plans.missing_link) return std::make_unique<PeerExecutor>(*peers_, plans);
    if (!nccl_) {
      warn_nccl_fallback(*plans.missing_link, "each schedule that joins such ranks");
      nccl_ = std::make_unique<NcclConnection>(local_, nullptr);
    }
  }
  return std::make_unique<NcclExecutor>(*nccl_, plans.staged);
}

// The barrier also completes all pending IPC registry changes. Each step of the registry's protocol
// needs the previous step to be complete on all ranks, so the steps are separated by barriers.
void CudaContext::barrier() {
  Bootstrap& bootstrap = local_.bootstrap;
  if (registry() == nullptr) return bootstrap.barrier();
  const std::vector<int> changes = bootstrap.allgather(registry()->has_pending_changes() ? 1 : 0);
  if (std::ranges::count(changes, 1) == 0) return;
  // First the owners retire their released regions, then the peers open or close their mappings,
  // and then the owners free the closed regions.
  constexpr int steps = 3;
  for (int step = 0; step < steps; ++step) {
    registry()->progress();
    bootstrap.barrier();
  }
}

void CudaContext::copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  const StreamRef& stream = local_.stream();
  if (!copies_) copies_.emplace(local_.gpu);
  copies_->add(stream, local_.gpu.is_capturing(stream.handle), [&] {
    if (bytes > 0) local_.gpu.copy_async(to, from, bytes, stream.handle);
  });
}

void CudaContext::copy_strided(std::span<const StridedCopy> copies) {
  const StreamRef& stream = local_.stream();
  require_no_capture(stream.handle);
  if (!copies_) copies_.emplace(local_.gpu);
  if (!copier_) copier_.emplace(local_);
  copies_->add(stream, /*is_capturing=*/false, [&] { copier_->launch(copies, stream.handle); });
}

void CudaContext::use_stream(Stream stream) { local_.user_stream = make_stream_ref(stream); }

void CudaContext::require_no_capture(cudaStream_t stream) const {
  if (local_.gpu.is_capturing(stream))
    throw UsageError(
        fmt::format("rank {}: a CUDA graph cannot capture this call, because the host runs it",
                    local_.bootstrap.rank()),
        "capture only the blocking collectives that have equal counts");
}

StreamMarker CudaContext::mark_stream() {
  cudaStream_t stream = local_.user_stream.handle;
  require_no_capture(stream);
  const Event event(local_.gpu);
  event.record(stream);
  return [this, event] {
    const bool is_done = event.query();
    // An aborted kernel ends early, and leaves no valid data.
    if (local_.monitor->is_aborted())
      local_.monitor->throw_recorded_error(local_.bootstrap.poll_peers(), local_.bootstrap);
    return is_done;
  };
}

void CudaContext::bind_thread() const { Gpu::open(local_.gpu.number()); }

void CudaContext::run_in_background(const std::function<void()>& calls) {
  if (!background_stream_) {
    background_stream_ = local_.gpu.make_stream();
    local_.background_stream = make_stream_ref(background_stream_.get());
  }
  local_.is_in_background = true;
  const std::shared_ptr<void> on_exit(nullptr, [&](void*) { local_.is_in_background = false; });
  calls();
}

void CudaContext::abort() {
  local_.monitor->abort();
  if (nccl_) nccl_->comm().abort();
  local_.abort();
}

void CudaContext::disconnect() {
  // The queue's event covers neither graph replays nor a call that failed while it was being
  // queued. If either may still be running, only synchronizing the whole device waits for it.
  if (local_.queue->has_captured() || local_.monitor->is_aborted())
    capture_error([&] { local_.gpu.synchronize(); });
  if (peers_) peers_->disconnect();
  if (nccl_) nccl_->disconnect();
}

}  // namespace tutti::cuda
