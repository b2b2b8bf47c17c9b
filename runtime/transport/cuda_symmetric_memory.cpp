#include <tutti/dsl/support/index.h>
#include <tutti/runtime/common/iteration.h>
#include <tutti/runtime/transport/cuda_symmetric_memory.h>

#include <algorithm>
#include <map>

namespace tutti::cuda {

void SymmetricMemory::connect(ShmBootstrap& bootstrap, Gpu gpu, std::int64_t bytes) {
  const int ranks = bootstrap.ranks();
  addresses_.resize(ranks);
  allocations_ = std::make_shared<std::vector<OwnedMemory>>(ranks);
  if (bootstrap.are_threads())
    connect_threads(bootstrap, gpu, bytes);
  else
    connect_processes(bootstrap, gpu, bytes);

  std::vector<std::uint8_t> own(ranks);
  for (int peer = 0; peer < ranks; ++peer) own[peer] = addresses_[peer] != nullptr ? 1 : 0;
  std::vector<std::uint8_t> all(own.size() * ranks);
  bootstrap.allgather_bytes(std::as_bytes(std::span(own)), std::as_writable_bytes(std::span(all)));
  for (auto row = all.begin(); row != all.end(); row += ranks)
    access_.emplace_back(row, row + ranks);
  for (int peer = 0; peer < ranks; ++peer)
    if (!are_connected(bootstrap.rank(), peer)) addresses_[peer] = nullptr;
}

void SymmetricMemory::connect_threads(ShmBootstrap& bootstrap, Gpu gpu, std::int64_t bytes) {
  const std::vector<Gpu> gpus = bootstrap.allgather(gpu);
  std::map<int, std::vector<int>> ranks_by_gpu;
  for (int rank = 0; rank < length(gpus); ++rank) ranks_by_gpu[gpus[rank].number()].push_back(rank);
  local_ranks_ = ranks_by_gpu[gpu.number()];

  allocations_ = bootstrap.share(allocations_);
  bootstrap.run_on_all_ranks([&] {
    if (bootstrap.rank() == local_ranks_[0])
      (*allocations_)[bootstrap.rank()] = gpu.allocate(bytes * length(local_ranks_));
  });
  bootstrap.run_on_all_ranks([&] {
    for (const auto& [number, ranks] : ranks_by_gpu) {
      if (number != gpu.number() && !gpu.enable_peer_access(gpus[ranks[0]])) continue;
      for (int index = 0; index < length(ranks); ++index)
        addresses_[ranks[index]] = (*allocations_)[ranks[0]].get() + index * bytes;
    }
  });
}

void SymmetricMemory::connect_processes(ShmBootstrap& bootstrap, Gpu gpu, std::int64_t bytes) {
  const int rank = bootstrap.rank();
  local_ranks_ = {rank};
  cudaIpcMemHandle_t own{};
  bootstrap.run_on_all_ranks([&] {
    (*allocations_)[rank] = gpu.allocate(round_up(bytes, ipc_page_bytes));
    addresses_[rank] = (*allocations_)[rank].get();
    own = gpu.export_memory(addresses_[rank]);
  });
  const std::vector<cudaIpcMemHandle_t> handles = bootstrap.allgather(own);
  bootstrap.run_on_all_ranks([&] {
    for (int peer = 0; peer < bootstrap.ranks(); ++peer)
      if (peer != rank)
        addresses_[peer] = imports_.emplace_back(gpu.import_memory(handles[peer], peer)).get();
  });
}

void SymmetricMemory::leak() {
  if (allocations_) std::ranges::for_each(*allocations_, cuda::leak);
}

}  // namespace tutti::cuda
