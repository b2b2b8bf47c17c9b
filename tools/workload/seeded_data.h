// Inputs made from a seed, and a plain reference for the outputs that shares no arithmetic with the
// executors. The floats are chosen so that every order of reduction is exact, and results are
// compared bit for bit.
#pragma once

#include <tutti/tools/workload/rank_buffers.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tutti {

struct WrongElements {
  std::int64_t count = 0;
  std::string first{};  ///< "element 5 of rank 2's output is 7, not 9".

  WrongElements& operator+=(const WrongElements& more) {
    if (count == 0) first = more.first;
    count += more.count;
    return *this;
  }
};

/// One rank's share.
class SeededData {
 public:
  SeededData(const Collective& collective, int rank, const Workload& workload,
             std::uint64_t seed = 0);

  /// Fills the output with what no result is likely to be, and then writes the input.
  void prepare(const RankBuffers& buffers) const;

  void write_input(const RankBuffers& buffers) const;

  /// Every element that the collective specifies.
  WrongElements check(const RankBuffers& buffers) const;

 private:
  /// The start of a part. The rest of the part repeats it.
  using Tile = std::vector<std::byte>;

  std::uint64_t random_bits(int rank, int part, std::int64_t element) const;
  double floating_input(int rank, int part, std::int64_t element) const;
  std::uint64_t floating_result(const Sources& sources, std::int64_t element) const;
  std::uint64_t integer_result(const Sources& sources, std::int64_t element) const;
  Tile reduce(const Sources& sources) const;
  std::optional<Tile> reference(int part) const;  // nothing, where it is unspecified

  const Collective& collective_;
  int rank_;
  Workload workload_;
  std::uint64_t seed_;
  std::int64_t period_;
  std::int64_t amplitude_ = 1;  // of the floats
  std::int64_t inputs_ = 1;     // of so many that may meet in one result,
  std::int64_t active_ = 1;     // only so many are not neutral
  std::vector<Tile> input_tiles_;
};

}  // namespace tutti
