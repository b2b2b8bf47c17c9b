#include <tutti/dsl/support/text.h>
#include <tutti/runtime/comm/debug_log.h>

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <map>

namespace tutti {
namespace {

bool is_info_requested() {
  constexpr std::array<std::string_view, 2> levels{"warn", "info"};
  const std::string level = read_environment("TUTTI_DEBUG");
  return !level.empty() && parse_choice("TUTTI_DEBUG level", levels, level) == 1;
}

}  // namespace

std::string read_environment(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

DebugLog::DebugLog(int rank, int ranks)
    : rank_(rank), ranks_(ranks), is_enabled_(is_info_requested()) {}

void DebugLog::info(std::string_view text) const {
  if (!is_enabled_) return;
  std::string line = fmt::format("tutti: info: rank {} of {}: ", rank_, ranks_);
  for (const unsigned char byte : text)
    line += std::iscntrl(byte) != 0 ? fmt::format("\\x{:02x}", byte)
                                    : std::string(1, static_cast<char>(byte));
  std::fputs((line + '\n').c_str(), stderr);
}

void DebugLog::log_transports(const Bootstrap& bootstrap, const BackendContext& context) const {
  if (!is_enabled_) return;
  const std::vector<int> hosts = bootstrap.hosts();
  std::map<std::string_view, std::vector<int>> peers;
  for (int peer = 0; peer < ranks_; ++peer)
    if (peer != rank_) peers[context.transport_to(peer)].push_back(peer);
  std::string text = fmt::format("the backend is {}, on host {} of {}", name(context.backend()),
                                 hosts[rank_], std::ranges::max(hosts) + 1);
  for (const auto& [transport, ranks] : peers)
    text += fmt::format("; {} to {}", transport, format_ranks(ranks));
  info(text);
}

}  // namespace tutti
