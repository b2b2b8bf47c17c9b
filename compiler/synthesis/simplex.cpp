#include <tutti/compiler/synthesis/simplex.h>
#include <tutti/dsl/support/index.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace tutti::synthesis {
namespace {

constexpr double noise = 1e-9;

}  // namespace

Simplex::Simplex(std::vector<double> costs)
    : cost_{.slopes = std::move(costs)}, held_(cost_.slopes.size()) {
  std::iota(held_.begin(), held_.end(), 0);
}

void Simplex::require(std::span<const double> weights, double least) {
  const int variables = length(held_);
  Row surplus{.variable = variables + length(rows_), .value = -least};
  for (const int held : held_) surplus.slopes.push_back(held < variables ? weights[held] : 0);
  for (const Row& row : rows_) {
    if (row.variable >= variables || weights[row.variable] == 0) continue;
    surplus.value += weights[row.variable] * row.value;
    for (int column = 0; column < variables; ++column)
      surplus.slopes[column] += weights[row.variable] * row.slopes[column];
  }
  rows_.push_back(std::move(surplus));
}

bool Simplex::solve(std::int64_t& work_left) {
  for (; work_left > 0; work_left -= std::ssize(rows_) * std::ssize(held_)) {
    const auto worst = std::ranges::min_element(rows_, {}, &Row::value);
    if (worst == rows_.end() || worst->value > -noise) return true;
    const int column = entering_column(*worst);
    if (column == none) return false;
    pivot(*worst, column);
  }
  return false;
}

std::vector<double> Simplex::values() const {
  std::vector<double> values(held_.size());
  for (const Row& row : rows_)
    if (row.variable < length(values)) values[row.variable] = std::max(row.value, 0.0);
  return values;
}

/// The one that raises the row at the least cost. A tiny slope would magnify the rounding.
int Simplex::entering_column(const Row& row) const {
  constexpr double min_slope = 1e-7;
  const auto price = [&](int column) { return cost_.slopes[column] / row.slopes[column]; };
  int best = none;
  for (int column = 0; column < length(held_); ++column)
    if (row.slopes[column] > min_slope && (best == none || price(column) < price(best)))
      best = column;
  return best;
}

void Simplex::pivot(Row& row, int column) {
  const double slope = std::exchange(row.slopes[column], -1);
  row.value /= -slope;
  for (double& other : row.slopes) other /= -slope;
  std::swap(row.variable, held_[column]);

  const auto substitute = [&](Row& other) {
    const double weight = std::exchange(other.slopes[column], 0);
    if (std::abs(weight) < noise * noise) return;
    other.value += weight * row.value;
    for (int i = 0; i < length(held_); ++i) other.slopes[i] += weight * row.slopes[i];
  };
  substitute(cost_);
  for (Row& other : rows_)
    if (&other != &row) substitute(other);
}

}  // namespace tutti::synthesis
