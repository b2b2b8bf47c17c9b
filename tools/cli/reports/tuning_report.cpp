#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/reports/estimate.h>
#include <tutti/tools/cli/reports/tuning_report.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <bit>

namespace tutti::cli {
namespace {

/// Returns, for example, "allreduce_ring x4, LL".
std::string describe_method(const CompileRequest& request) {
  const int instances = request.options.instances.value_or(1);
  return fmt::format("{}{}, {}", request.method,
                     instances > 1 ? fmt::format(" x{}", instances) : "",
                     name(request.options.protocol.value_or(Protocol::simple)));
}

std::string describe_tuned_files(const Tuning& tuning, const TuningFileNames& names) {
  const std::size_t width = names.of(0).size();
  std::string text =
      fmt::format("{:<{}}  {:>11}  {:>6}  schedule\n", "file", width, "from", "chunks");
  for (int number = 0; const auto& [first, last, candidate] : tuning.ranges)
    text += fmt::format("{}  {:>11}  {:>6}  {}\n", names.of(number++), format_size(first),
                        candidate.verified.verdict().count_multiple,
                        describe_method(candidate.request));
  const std::optional<std::int64_t> end = tuning.ranges.back().last;
  return text +
         (end ? fmt::format("the last file is for sizes up to {}\n", format_size(*end)) : "");
}

std::string describe_tuned_sizes(const Tuning& tuning) {
  std::string text = fmt::format("{:>8}  {:>4}  {:>9}  {:>13}  {:>7}  {}\n", "size", "file",
                                 "predicted", "algbw", "speedup", "over the library's best");
  for (const Tuning::Row& row : tuning.rows) {
    if (!std::has_single_bit(static_cast<std::uint64_t>(row.bytes)) && &row != &tuning.rows.back())
      continue;
    text += fmt::format("{:>8}    {:02}  {:>9}  {:>13}  ", format_size(row.bytes), row.range,
                        format_time(row.time), format_bandwidth(algbw(row.bytes, row.time)));
    text += row.library ? fmt::format("{:>6.2f}x  {}\n", row.library_time / row.time,
                                      describe_method(*row.library))
                        : fmt::format("{:>7}  none runs on these links\n", "");
  }
  return text;
}

Json method_json(const CompileRequest& request) {
  return {{"method", request.method},
          {"instances", request.options.instances.value_or(1)},
          {"protocol", name(request.options.protocol.value_or(Protocol::simple))}};
}

}  // namespace

std::string to_text(const Tuning& tuning, const TuningFileNames& names) {
  return describe_tuned_files(tuning, names) + "\n" + describe_tuned_sizes(tuning);
}

Json to_json(const Tuning& tuning, const TuningFileNames& names) {
  Json files = Json::array();
  for (const auto& [first, last, candidate] : tuning.ranges) {
    Json file = method_json(candidate.request);
    file["file"] = names.of(length(files));
    file["first_bytes"] = first;
    file["last_bytes"] = last ? Json(*last) : Json();
    file["count_multiple"] = candidate.verified.verdict().count_multiple;
    files.push_back(std::move(file));
  }
  Json rows = Json::array();
  for (const Tuning::Row& row : tuning.rows) {
    Json library = row.library ? method_json(*row.library) : Json();
    if (row.library) library["time_us"] = row.library_time;
    rows.push_back({{"bytes", row.bytes},
                    {"file", names.of(row.range)},
                    {"time_us", row.time},
                    {"algbw", algbw(row.bytes, row.time)},
                    {"library", std::move(library)}});
  }
  return {{"files", std::move(files)}, {"rows", std::move(rows)}};
}

}  // namespace tutti::cli
