#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tutti::synthesis {

/// The cheapest values, none below 0, that meet constraints which come one by one. This is the dual
/// simplex method, so each solution starts from the last.
class Simplex {
 public:
  /// A variable for each cost. None may be negative.
  explicit Simplex(std::vector<double> costs);

  /// The variables times their weights must add up to `least` or more.
  void require(std::span<const double> weights, double least);

  /// Says whether it found them before `work_left`, in multiplications, ran out.
  bool solve(std::int64_t& work_left);

  std::vector<double> values() const;

 private:
  /// One variable in terms of those that are held at 0.
  struct Row {
    int variable = 0;
    double value = 0;
    std::vector<double> slopes{};
  };

  int entering_column(const Row& row) const;
  void pivot(Row& row, int column);

  Row cost_;
  std::vector<Row> rows_;
  std::vector<int> held_;  // by column; the constraints' surpluses come after the variables
};

}  // namespace tutti::synthesis
