// Only the square of GPUs at the top left of the table counts:
//
//           GPU0    GPU1    NIC0    CPU Affinity
//   GPU0     X      NV12    PXB     0-63
//   GPU1    NV12     X      SYS     64-127
#include <tutti/dsl/error.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>
#include <tutti/topologies/families/families.h>
#include <tutti/topologies/readers/readers.h>

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <utility>

namespace tutti {
namespace {

constexpr int max_nvlinks_a_gpu = 18;
constexpr Link pcie_port{.bandwidth = 12, .latency = 0.5, .kind = LinkKind::pcie};
constexpr std::array<std::string_view, 6> pcie_paths{"SYS", "NODE", "PHB", "PXB", "PIX", "SOC"};

struct Line {
  int number = 0;
  std::vector<std::string> words{};
};

/// The length of the colour code at the start of `text`, from its bracket on: a paste often loses
/// the escape character, or spells it out.
std::size_t colour_code(std::string_view text) {
  if (!text.starts_with('[')) return 0;
  const std::size_t end = text.find_first_not_of("0123456789;", 1);
  return end != std::string_view::npos && text[end] == 'm' ? end + 1 : 0;
}

/// Words are runs of letters and digits, so any spacing, quoting or table rules may part them.
std::vector<Line> split(std::string_view text) {
  std::vector<Line> lines{{.number = 1}};
  for (bool in_word = false; !text.empty();) {
    const char c = text[0];
    const bool is_letter =
        (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z');
    if (is_letter && !in_word) lines.back().words.emplace_back();
    if (is_letter) lines.back().words.back() += c;
    in_word = is_letter;
    if (c == '\n' || (c == '\r' && !text.starts_with("\r\n"))) {
      const int next = lines.back().number + 1;
      (lines.back().words.empty() ? lines.back() : lines.emplace_back()).number = next;
    }
    text.remove_prefix(std::max<std::size_t>(1, colour_code(text)));
  }
  return lines;
}

/// 3 for "GPU3" after "GPU".
std::optional<std::int64_t> number_after(std::string_view prefix, std::string_view word) {
  if (!same_name(word.substr(0, prefix.size()), prefix)) return std::nullopt;
  return parse_integer(word.substr(prefix.size()));
}

bool is_gpu(const std::string& word) { return number_after("GPU", word).has_value(); }

/// How many NVLinks a cell stands for, if it is a cell that joins two GPUs.
std::optional<int> nvlinks_in(std::string_view cell) {
  constexpr int most = 999;
  if (find_name(pcie_paths, cell)) return 0;
  const std::int64_t count = number_after("NV", cell).value_or(0);
  return count >= 1 && count <= most ? std::optional(static_cast<int>(count)) : std::nullopt;
}

bool is_row(const Line& line) {
  return line.words.size() > 1 && is_gpu(line.words[0]) &&
         (same_name(line.words[1], "X") || nvlinks_in(line.words[1]));
}

class Table {
 public:
  Table(std::string_view text, std::string file) : file_(std::move(file)), lines_(split(text)) {
    find_rows();
    for (int gpu = 0; gpu < gpus(); ++gpu) read_row(gpu);
  }

  int gpus() const { return length(names_); }
  int nvlinks(int a, int b) const { return nvlinks_[a][b]; }

  /// The fewest NVLinks that two GPUs have, and the most.
  std::pair<int, int> range() const {
    std::pair result{gpus() > 1 ? nvlinks(0, 1) : 0, 0};
    for (int a = 0; a < gpus(); ++a)
      for (int b = 0; b < a; ++b)
        result = {std::min(result.first, nvlinks(a, b)), std::max(result.second, nvlinks(a, b))};
    return result;
  }

 private:
  [[noreturn]] void fail(int line, std::string message,
                         std::string help = "paste the whole table, with no line wrapped") const {
    throw UsageError(Diagnostic{.place = FileLocation(file_, line),
                                .message = std::move(message),
                                .help = std::move(help)});
  }

  void find_rows() {
    const auto first = std::ranges::find_if(lines_, is_row);
    if (first == lines_.end())
      fail(0, "this is neither a topology in JSON nor the output of nvidia-smi topo -m",
           "that has a row for each GPU, such as: GPU0  X  NV12  NV12");
    for (auto line = first; line != lines_.end(); ++line)
      if (!line->words.empty() && is_gpu(line->words[0]) &&
          (is_row(*line) || line - first == std::ssize(rows_)))
        rows_.push_back(&*line);

    // The heading is the last run of GPUs' names above the rows. Only it tells that no row is lost.
    for (auto line = lines_.begin(); line != first; ++line)
      for (bool in_run = false; const std::string& word : line->words) {
        if (is_gpu(word) && !in_run) names_.clear();
        in_run = is_gpu(word);
        if (in_run) names_.push_back(word);
      }
    if (names_.empty()) fail(first->number, "the table has no heading that names its GPUs");
    for (int gpu = 0; gpu < std::max(gpus(), length(rows_)); ++gpu) require_row(gpu);
  }

  void require_row(int gpu) const {
    if (gpu >= length(rows_))
      fail(rows_.back()->number, fmt::format("the table ends with no row for {}", names_[gpu]));
    const Line& row = *rows_[gpu];
    if (gpu >= gpus())
      fail(row.number,
           fmt::format("the table is complete, but {} starts another row", row.words[0]),
           "paste the table of one machine; --nodes joins several");
    if (!same_name(row.words[0], names_[gpu]))
      fail(row.number,
           fmt::format("the row of {} should be here, not {}", names_[gpu], row.words[0]));
    if (length(row.words) <= gpus())
      fail(row.number, fmt::format("the row of {} ends before the column of {}", names_[gpu],
                                   names_[row.words.size() - 1]));
  }

  void read_row(int gpu) {
    const Line& row = *rows_[gpu];
    std::vector<int>& counts = nvlinks_.emplace_back();
    for (int other = 0; other < gpus(); ++other) {
      const std::string& cell = row.words[other + 1];
      const std::optional<int> count = nvlinks_in(cell);
      if (other == gpu ? !same_name(cell, "X") : !count)
        fail(row.number,
             fmt::format("from {} to {} stands '{}', in place of {}", names_[gpu], names_[other],
                         cell, other == gpu ? "X" : "NV1, NV2..., SYS, NODE, PHB, PXB or PIX"));
      counts.push_back(count.value_or(0));
      if (other < gpu && counts[other] != nvlinks(other, gpu))
        fail(
            row.number,
            fmt::format("from {} to {} stands {}, but line {} has {} for the way back", names_[gpu],
                        names_[other], cell, rows_[other]->number, rows_[other]->words[gpu + 1]),
            "make the two agree");
    }
  }

  std::string file_;
  std::vector<Line> lines_;
  std::vector<std::string> names_;
  std::vector<const Line*> rows_;
  std::vector<std::vector<int>> nvlinks_;
};

}  // namespace

TopologyDesc parse_nvidia_smi(std::string_view text, const std::string& file,
                              const TopologyOptions& options) {
  const Table table(text, file);
  const auto [fewest, most] = table.range();
  const double lane = options.link_bandwidth.value_or(families::nvlink.bandwidth);
  TopologyDesc plan{.name = std::filesystem::path(file).stem().string(), .ranks = table.gpus()};

  // No GPU has so many NVLinks, so the table must count the same ones for each of its peers.
  if (options.nvswitch.value_or(fewest == most && (plan.ranks - 1) * most > max_nvlinks_a_gpu)) {
    if (fewest != most || most == 0)
      throw UsageError(Diagnostic{.place = FileLocation(file),
                                  .message = "on an NVSwitch, every two GPUs would show the same "
                                             "number of NVLinks, and these do not",
                                  .help = "leave --nvswitch out, or describe the machine in JSON"});
    const int hub = plan.add_switch("nvswitch0");
    for (int gpu = 0; gpu < plan.ranks; ++gpu)
      plan.add_duplex({gpu, hub, most * lane, families::nvswitch_latency});
    return plan;
  }

  for (int a = 0; a < plan.ranks; ++a)
    for (int b = 0; b < a; ++b)
      if (const int count = table.nvlinks(a, b); count > 0)
        plan.add_duplex({a, b, count * lane, families::nvlink.latency});
  if (fewest == 0 && plan.ranks > 1) {
    const int hub = plan.add_switch("pcie");
    for (int gpu = 0; gpu < plan.ranks; ++gpu) plan.add_duplex(pcie_port.between(gpu, hub));
  }
  return plan;
}

}  // namespace tutti
