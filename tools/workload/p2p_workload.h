// The benchmarks that consist of sends and receives, and run no schedule.
#pragma once

#include <tutti/tools/workload/rank_buffers.h>

namespace tutti {

/// In sendrecv, each rank sends to the next rank and receives from the previous one, as in
/// nccl-tests. In alltoallv, each pair of ranks has its own count.
enum class P2pKind : std::uint8_t { sendrecv, alltoallv };

/// Indexed by P2pKind.
inline constexpr std::array<std::string_view, 2> p2p_kind_names{"sendrecv", "alltoallv"};

constexpr std::string_view name(P2pKind kind) { return p2p_kind_names[static_cast<int>(kind)]; }

/// Returns the collective that specifies the result, for RankBuffers and SeededData.
Collective p2p_collective(P2pKind kind, int ranks);

/// Returns the workload of buffers that can hold any call whose mean count is `mean.part_count`.
Workload p2p_capacity(P2pKind kind, Workload mean);

/// Returns the number of elements that rank `from` sends to rank `to` in the alltoallv with this
/// seed. The counts range from 0 to twice `mean`, and about one in eight is 0. For every seed,
/// their mean is exactly `mean`, with or without the counts from ranks to themselves.
std::int64_t uneven_count(std::uint64_t seed, int ranks, int from, int to, std::int64_t mean);

/// One rank's arguments for one call.
struct P2pCall {
  P2pKind kind = P2pKind::sendrecv;
  Input input{};
  Output output{};
  int to = 0;  ///< `to` and `from` are only for sendrecv.
  int from = 0;
  Counts send_counts{};  ///< The counts are only for alltoallv, whose segments are consecutive.
  Counts recv_counts{};
};

/// One rank's calls of one size.
class P2pWorkload {
 public:
  /// `buffers` must be those of `p2p_collective` and `p2p_capacity`, and must outlive this object.
  P2pWorkload(P2pKind kind, Communicator& communicator, RankBuffers& buffers,
              std::int64_t mean_count);

  /// Gives an alltoallv new counts, and resizes the parts of the buffers to match. Does nothing
  /// for sendrecv. All ranks must call this function equally often.
  void change_counts();

  const P2pCall& arguments() const { return call_; }

  /// Makes the call with tutti.
  void run() const;

 private:
  Communicator& communicator_;
  RankBuffers& buffers_;
  std::int64_t mean_count_;
  std::uint64_t seed_ = 0;
  P2pCall call_;
};

}  // namespace tutti
