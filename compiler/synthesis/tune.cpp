#include <tutti/compiler/settings.h>
#include <tutti/compiler/synthesis/cover.h>
#include <tutti/compiler/synthesis/synthesize.h>
#include <tutti/compiler/synthesis/tune.h>
#include <tutti/dsl/chunk_graph.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <future>
#include <limits>
#include <set>
#include <thread>
#include <utility>

namespace tutti {
namespace {

constexpr std::int64_t smallest_size = 1 << 10;
/// A schedule that is this close to the fastest may stand in for it, to spare a file.
constexpr double tolerance = 1.03;

/// Each power of two and each point halfway to the next, with both ends.
std::vector<std::int64_t> sizes_between(std::int64_t first, std::int64_t last) {
  std::set<std::int64_t> sizes{first, last};
  for (std::int64_t size = smallest_size; size < last; size *= 2)
    for (const std::int64_t point : {size, size + size / 2})
      if (point > first && point < last) sizes.insert(point);
  return {sizes.begin(), sizes.end()};
}

class Tuner {
 public:
  Tuner(const Topology& topology, const Goal& goal,
        const std::function<void(std::string_view)>& progress)
      : topology_(topology), goal_(goal), progress_(progress) {
    goal.check(topology);
    first_ = std::exchange(goal_.options.min_bytes, {}).value_or(0);
    last_ = std::exchange(goal_.options.max_bytes, {});
    if (last_ == 0) last_.reset();
    if (!last_ && rules().has_first_header) last_ = std::max(large_message_bytes, first_);
    refuse_what_cannot_compile();

    const std::int64_t top = last_.value_or(std::max(large_message_bytes, first_));
    sizes_ = sizes_between(std::min(std::max(first_, smallest_size), top), top);
    best_.resize(sizes_.size());
    library_.resize(sizes_.size());
  }

  Tuning tune(std::span<const TuningProgram> programs) && {
    if (can_synthesize(goal_.kind)) try_synthesis();
    for (const TuningProgram& program : programs) try_program(program);
    if (recipes_.empty()) refuse();

    report("choosing");
    const std::vector<Candidate> finalists = compile_finalists();
    const std::vector<int> chosen = choose(finalists);
    Tuning tuning{.tried = length(recipes_)};
    for (int size = 0; size < length(sizes_); ++size) {
      const Candidate& candidate = finalists[chosen[size]];
      if (size == 0) {
        tuning.ranges.push_back({first_, last_, candidate});
      } else if (chosen[size] != chosen[size - 1]) {
        const std::int64_t first = crossing(finalists[chosen[size - 1]], candidate, size);
        tuning.ranges.back().last = first - 1;
        tuning.ranges.push_back({first, last_, candidate});
      }
      tuning.rows.push_back({.bytes = sizes_[size],
                             .range = length(tuning.ranges) - 1,
                             .time = candidate.simulator.time(sizes_[size]),
                             .min_time = best_[size].time,
                             .library_time = library_[size].time});
      if (library_[size].recipe != none)
        tuning.rows.back().library = recipes_[library_[size].recipe];
    }
    for (Tuning::Range& range : tuning.ranges) stamp(range);
    return tuning;
  }

 private:
  struct Record {
    double time = std::numeric_limits<double>::infinity();
    int recipe = none;
  };

  const TargetRules& rules() const { return rules_of(goal_.target()); }

  void report(std::string_view activity) const {
    if (progress_) progress_(activity);
  }

  [[noreturn]] void refuse() const {
    throw ProgramError(
        Diagnostic{.message = fmt::format("no library program {}for {} runs on {}",
                                          can_synthesize(goal_.kind) ? "and no synthesis " : "",
                                          name(goal_.kind), topology_.name()),
                   .notes = {{.message = "the last that was tried: " + refusal_}}});
  }

  /// A fault in the options would otherwise pass for one of each candidate.
  void refuse_what_cannot_compile() const {
    if (goal_.kind == CollectiveKind::custom)
      throw UsageError("there are no programs for a custom collective");
    CompileOptions options = goal_.options;
    options.min_bytes = first_;
    options.max_bytes = last_.value_or(0);
    const Program empty(Collective(goal_.kind, {.ranks = 1}));
    const Settings settings(options, empty.graph());
  }

  void try_synthesis() {
    // Each search finds a schedule that is good for some sizes around its own.
    constexpr int stride = 4;
    try {
      const Synthesizer synthesizer(topology_, goal_,
                                    goal_.target() == Target::tutti
                                        ? Synthesizer::Chunks::any
                                        : Synthesizer::Chunks::powers_of_two);
      // They run side by side, but race in order, so the result does not depend on the cores.
      const std::size_t cores = std::clamp(std::thread::hardware_concurrency(), 1U, 8U);
      std::deque<std::future<Candidate>> searches;
      for (int size = length(sizes_) - 1; size >= 0 || !searches.empty(); searches.pop_front()) {
        for (; size >= 0 && searches.size() < cores; size -= stride) {
          report("synthesis for " + format_size(sizes_[size]));
          searches.push_back(std::async(&Synthesizer::best_for, &synthesizer, sizes_[size]));
        }
        race(searches.front().get(), /*is_library=*/false);
      }
    } catch (const ProgramError& error) {
      refusal_ = error.diagnostics()[0].message;
    }
  }

  void try_program(const TuningProgram& entry) {
    try {
      const auto program = std::make_shared<const Program>(entry.record(topology_));
      if (program->collective().in_place() == goal_.in_place) try_options(entry.name, program);
    } catch (const ProgramError& error) {
      refusal_ = error.diagnostics()[0].message;
    }
  }

  /// What does not compile will not with more instances either.
  void try_options(const std::string& method, const std::shared_ptr<const Program>& program) {
    constexpr std::int64_t max_operations = 1 << 17;
    const CompileOptions& given = goal_.options;
    std::vector counts{1, 2, 4, 8, 16, 24, 32};
    // An MSCCL runtime would never select 24 chunks for a count that is a power of two.
    if (goal_.target() != Target::tutti) std::erase(counts, 24);
    if (given.instances) counts = {*given.instances};
    for (const int instances : counts) {
      if (instances > counts[0] &&
          std::ssize(program->graph().operations) * instances > max_operations)
        break;
      report(fmt::format("{} in {}", method, pluralize(instances, "instance")));
      for (const Protocol protocol : {Protocol::simple, Protocol::ll128, Protocol::ll}) {
        if (protocol != given.protocol.value_or(protocol)) continue;
        Recipe recipe{method, program, given};
        recipe.options.instances = instances;
        recipe.options.protocol = protocol;
        race(Candidate(std::move(recipe), topology_, goal_), /*is_library=*/true);
      }
    }
  }

  /// Plays it only at the sizes where it could set a record.
  void race(const Candidate& candidate, bool is_library) {
    const int number = length(recipes_);
    recipes_.push_back(candidate.recipe);
    const double latency = candidate.simulator.time(0);
    for (int size = 0; size < length(sizes_); ++size) {
      const double record = (is_library ? library_ : best_)[size].time;
      if (std::max(latency, candidate.simulator.min_time(sizes_[size])) >= record) continue;
      const double time = candidate.simulator.time(sizes_[size]);
      if (time < best_[size].time) best_[size] = {time, number};
      if (is_library && time < record) library_[size] = {time, number};
    }
  }

  std::vector<Candidate> compile_finalists() const {
    std::set<int> numbers;
    for (const Record& record : best_) numbers.insert(record.recipe);
    std::vector<Candidate> finalists;
    for (const int number : numbers) finalists.emplace_back(recipes_[number], topology_, goal_);
    return finalists;
  }

  /// By size. Only a target that loads few files makes it take one that is slower than the
  /// tolerance, or than a library program.
  std::vector<int> choose(const std::vector<Candidate>& finalists) const {
    constexpr double breach = 1;
    std::vector<std::vector<double>> losses;
    for (const Candidate& candidate : finalists) {
      std::vector<double>& row = losses.emplace_back();
      for (int size = 0; size < length(sizes_); ++size) {
        const double best = best_[size].time;
        double time = candidate.simulator.min_time(sizes_[size]);
        if (time < 2 * best) time = candidate.simulator.time(sizes_[size]);
        const bool too_slow = time > std::min(best * tolerance, library_[size].time);
        const bool is_last = size + 1 == length(sizes_);
        const bool must_pass = rules().schedules >= length(sizes_) || is_last;
        row.push_back(std::log(time / best) + (too_slow && must_pass ? breach : 0));
      }
    }
    return synthesis::cover(losses, /*run_cost=*/0.05, rules().schedules);
  }

  /// The first size for `later`, which is chosen at `size` where `earlier` is at the one before.
  std::int64_t crossing(const Candidate& earlier, const Candidate& later, int size) const {
    std::int64_t low = sizes_[size - 1];
    std::int64_t high = sizes_[size];
    for (int halving = 0; halving < 3 && high - low > 1; ++halving) {
      const std::int64_t middle = low + (high - low) / 2;
      (later.simulator.time(middle) <= earlier.simulator.time(middle) ? high : low) = middle;
    }
    return high;
  }

  void stamp(Tuning::Range& range) const {
    Recipe recipe = range.candidate.recipe;
    recipe.options.name = recipe.method;
    std::ranges::replace(*recipe.options.name, ' ', '_');
    recipe.options.min_bytes = range.first;
    recipe.options.max_bytes = range.last ? *range.last + (rules().has_first_header ? 1 : 0) : 0;
    range.candidate = Candidate(std::move(recipe), topology_, goal_);
  }

  const Topology& topology_;
  Goal goal_;
  const std::function<void(std::string_view)>& progress_;
  std::int64_t first_ = 0;
  std::optional<std::int64_t> last_;
  std::vector<std::int64_t> sizes_;
  std::vector<Recipe> recipes_;  // all that were tried; their schedules would fill the memory
  std::vector<Record> best_;     // by size
  std::vector<Record> library_;
  std::string refusal_;
};

}  // namespace

Tuning tune(const Topology& topology, const Goal& goal, std::span<const TuningProgram> programs,
            const std::function<void(std::string_view)>& progress) {
  return Tuner(topology, goal, progress).tune(programs);
}

}  // namespace tutti
