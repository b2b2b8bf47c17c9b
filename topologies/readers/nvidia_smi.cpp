// Reads the output of `nvidia-smi topo -m`. Only the GPU-to-GPU matrix at the top left is used:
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

constexpr int max_nvlinks_per_gpu = 18;
constexpr Link pcie_port{.bandwidth = 12, .latency = 0.5, .kind = LinkKind::pcie};
constexpr std::array<std::string_view, 6> pcie_paths{"SYS", "NODE", "PHB", "PXB", "PIX", "SOC"};

struct SmiLine {
  int number = 0;
  std::vector<std::string> words{};
};

/// Returns the length of the ANSI color code at the start of `text`, or 0. The match starts at the
/// bracket, because pasted text often loses the escape character or spells it out.
std::size_t color_code_length(std::string_view text) {
  if (!text.starts_with('[')) return 0;
  const std::size_t end = text.find_first_not_of("0123456789;", 1);
  return end != std::string_view::npos && text[end] == 'm' ? end + 1 : 0;
}

/// Splits `text` into lines of words, without color codes. A word is a run of letters and digits,
/// so any spacing, quoting or table borders can separate words.
std::vector<SmiLine> split_into_words(std::string_view text) {
  std::vector<SmiLine> lines{{.number = 1}};
  for (bool in_word = false; !text.empty();) {
    const char c = text[0];
    const bool is_alphanumeric =
        (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z');
    if (is_alphanumeric && !in_word) lines.back().words.emplace_back();
    if (is_alphanumeric) lines.back().words.back() += c;
    in_word = is_alphanumeric;
    if (c == '\n' || (c == '\r' && !text.starts_with("\r\n"))) {
      const int next = lines.back().number + 1;
      (lines.back().words.empty() ? lines.back() : lines.emplace_back()).number = next;
    }
    text.remove_prefix(std::max<std::size_t>(1, color_code_length(text)));
  }
  return lines;
}

/// Returns the number that follows `prefix` in `word`, such as 3 for "GPU" and "GPU3".
std::optional<std::int64_t> number_after(std::string_view prefix, std::string_view word) {
  if (!equals_ignore_case(word.substr(0, prefix.size()), prefix)) return std::nullopt;
  return parse_integer(word.substr(prefix.size()));
}

bool is_gpu_name(const std::string& word) { return number_after("GPU", word).has_value(); }

/// Returns the NVLink count of a matrix entry: n for "NVn", 0 for a PCIe path, or else nullopt.
std::optional<int> nvlinks_in(std::string_view entry) {
  constexpr int max_count = 999;
  if (find_name(pcie_paths, entry)) return 0;
  const std::int64_t count = number_after("NV", entry).value_or(0);
  return count >= 1 && count <= max_count ? std::optional(static_cast<int>(count)) : std::nullopt;
}

bool is_gpu_row(const SmiLine& line) {
  return line.words.size() > 1 && is_gpu_name(line.words[0]) &&
         (equals_ignore_case(line.words[1], "X") || nvlinks_in(line.words[1]));
}

class SmiTable {
 public:
  SmiTable(std::string_view text, std::string file)
      : file_(std::move(file)), lines_(split_into_words(text)) {
    find_rows();
    for (int gpu = 0; gpu < gpus(); ++gpu) read_row(gpu);
  }

  int gpus() const { return length(names_); }
  int nvlinks(int a, int b) const { return nvlinks_[a][b]; }

  /// Returns the minimum and the maximum NVLink count over all pairs of GPUs.
  std::pair<int, int> nvlink_range() const {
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
    const auto first = std::ranges::find_if(lines_, is_gpu_row);
    if (first == lines_.end())
      fail(0, "this is neither a topology in JSON nor the output of nvidia-smi topo -m",
           "nvidia-smi prints a row for each GPU, such as: GPU0  X  NV12  NV12");
    for (auto line = first; line != lines_.end(); ++line)
      if (!line->words.empty() && is_gpu_name(line->words[0]) &&
          (is_gpu_row(*line) || line - first == std::ssize(rows_)))
        rows_.push_back(&*line);

    // The heading is the last run of GPU names above the rows. Without it, a missing row would go
    // unnoticed.
    for (auto line = lines_.begin(); line != first; ++line)
      for (bool in_run = false; const std::string& word : line->words) {
        if (is_gpu_name(word) && !in_run) names_.clear();
        in_run = is_gpu_name(word);
        if (in_run) names_.push_back(word);
      }
    if (names_.empty()) fail(first->number, "the table has no heading that names its GPUs");
    for (int gpu = 0; gpu < std::max(gpus(), length(rows_)); ++gpu) require_row(gpu);
  }

  void require_row(int gpu) const {
    if (gpu >= length(rows_))
      fail(rows_.back()->number, fmt::format("the table ends with no row for {}", names_[gpu]));
    const SmiLine& row = *rows_[gpu];
    if (gpu >= gpus())
      fail(row.number,
           fmt::format("the table is complete, but {} starts another row", row.words[0]),
           "paste the table of one machine; --nodes joins several");
    if (!equals_ignore_case(row.words[0], names_[gpu]))
      fail(row.number,
           fmt::format("the row of {} should be here, not {}", names_[gpu], row.words[0]));
    if (length(row.words) <= gpus())
      fail(row.number, fmt::format("the row of {} ends before the column of {}", names_[gpu],
                                   names_[row.words.size() - 1]));
  }

  void read_row(int gpu) {
    const SmiLine& row = *rows_[gpu];
    std::vector<int>& counts = nvlinks_.emplace_back();
    for (int other = 0; other < gpus(); ++other) {
      const std::string& entry = row.words[other + 1];
      const std::optional<int> count = nvlinks_in(entry);
      if (other == gpu ? !equals_ignore_case(entry, "X") : !count)
        fail(row.number,
             fmt::format("the entry from {} to {} is '{}', but must be {}", names_[gpu],
                         names_[other], entry,
                         other == gpu ? "X" : "NV1, NV2..., SYS, NODE, PHB, PXB or PIX"));
      counts.push_back(count.value_or(0));
      if (other < gpu && counts[other] != nvlinks(other, gpu))
        fail(row.number,
             fmt::format(
                 "the entry from {} to {} is {}, but line {} has {} for the reverse direction",
                 names_[gpu], names_[other], entry, rows_[other]->number,
                 rows_[other]->words[gpu + 1]),
             "make the two agree");
    }
  }

  std::string file_;
  std::vector<SmiLine> lines_;
  std::vector<std::string> names_;
  std::vector<const SmiLine*> rows_;
  std::vector<std::vector<int>> nvlinks_;
};

}  // namespace

TopologyDesc parse_nvidia_smi(std::string_view text, const std::string& file,
                              const TopologyOptions& options) {
  const SmiTable table(text, file);
  const auto [min_count, max_count] = table.nvlink_range();
  if (options.link_bandwidth && max_count == 0)
    throw UsageError(Diagnostic{
        .place = FileLocation(file),
        .message = "--link-bandwidth is the bandwidth of an NVLink, but this table has none",
        .help = "to set the bandwidth of PCIe, describe the machine in JSON"});
  const double link_bandwidth = options.link_bandwidth.value_or(families::nvlink.bandwidth);
  TopologyDesc desc{.name = std::filesystem::path(file).stem().string(), .ranks = table.gpus()};

  // If a GPU's counts to all peers are equal, and add up to more NVLinks than any GPU has, the
  // table must be counting the same links for each peer, which means that they go to a switch.
  if (options.nvswitch.value_or(min_count == max_count &&
                                (desc.ranks - 1) * max_count > max_nvlinks_per_gpu)) {
    if (min_count != max_count || max_count == 0)
      throw UsageError(Diagnostic{.place = FileLocation(file),
                                  .message = "on an NVSwitch, every two GPUs would show the same "
                                             "number of NVLinks, and these do not",
                                  .help = "leave --nvswitch out, or describe the machine in JSON"});
    const int hub = desc.add_switch("nvswitch0");
    for (int gpu = 0; gpu < desc.ranks; ++gpu)
      desc.add_duplex({gpu, hub, max_count * link_bandwidth, families::nvswitch_latency});
    return desc;
  }

  for (int a = 0; a < desc.ranks; ++a)
    for (int b = 0; b < a; ++b)
      if (const int count = table.nvlinks(a, b); count > 0)
        desc.add_duplex({a, b, count * link_bandwidth, families::nvlink.latency});
  if (min_count == 0 && desc.ranks > 1) {
    const int hub = desc.add_switch("pcie");
    for (int gpu = 0; gpu < desc.ranks; ++gpu) desc.add_duplex(pcie_port.between(gpu, hub));
  }
  return desc;
}

}  // namespace tutti
