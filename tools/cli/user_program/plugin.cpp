// The cache has two kinds of file. KEY.d lists what a source included when it was last built, where
// the key stands for the source and the compiler. A plug-in is named for that key and the contents
// of all on the list.
#include <tutti/dsl/error.h>
#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/hash.h>
#include <tutti/tools/cli/user_program/plugin.h>
#include <tutti/tools/cli/user_program/process.h>
#include <tutti/tools/cli/user_program/toolchain.h>

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <optional>
#include <utility>

namespace tutti::cli {
namespace {

namespace fs = std::filesystem;
using Clock = fs::file_time_type::clock;

constexpr std::int64_t largest_source = 1 << 28;
constexpr std::chrono::days kept_for{30};

std::uint64_t extend(std::uint64_t hash, const std::string& text) {
  return mix64(hash) ^ std::hash<std::string>()(text);
}

/// Empty if there is no home.
fs::path cache_folder() {
  if (const fs::path named = environment("XDG_CACHE_HOME"); named.is_absolute())
    return named / "tutti/programs";
  const fs::path home = environment("HOME");
  return home.is_absolute() ? home / ".cache/tutti/programs" : fs::path();
}

/// Nothing if the rule, or a file that it names, cannot be read or was written from `since` on.
std::optional<std::string> plugin_name(std::uint64_t key, const fs::path& rule,
                                       fs::file_time_type since = fs::file_time_type::max()) try {
  const std::vector<std::string> files = prerequisites(read_file(rule, largest_source));
  for (const std::string& file : files) {
    key = extend(key, read_file(file, largest_source));
    std::error_code unknown;
    if (const auto written = fs::last_write_time(file, unknown);
        written >= since && written <= Clock::now())
      return std::nullopt;
  }
  return files.empty() ? std::nullopt : std::optional(fmt::format("{:016x}.so", key));
} catch (const UsageError&) {
  return std::nullopt;
}

/// Also marks it as used. A cache that cannot be written can still be read.
bool is_there(const fs::path& file) {
  std::error_code unknown;
  fs::last_write_time(file, Clock::now(), unknown);
  return fs::exists(file, unknown);
}

void forget_unused(const fs::path& cache) {
  std::error_code error;
  for (fs::directory_iterator entry(cache, error), end; entry != end; entry.increment(error))
    if (const auto used = entry->last_write_time(error); !error && used < Clock::now() - kept_for)
      fs::remove_all(*entry, error);
}

}  // namespace

Plugin::Workshop::~Workshop() {
  std::error_code ignored;
  if (!folder.empty()) fs::remove_all(folder, ignored);
}

bool Plugin::Workshop::open_in(const fs::path& parent) {
  std::error_code error;
  fs::create_directories(parent, error);
  std::string name = parent / "tutti-build-XXXXXX";
  if (error || ::mkdtemp(name.data()) == nullptr) return false;
  folder = fs::absolute(name);
  return true;
}

Plugin::Plugin(std::string source) : source_(std::move(source)) {
  const Toolchain toolchain;
  // The path counts too: includes are found by it, and errors name it.
  std::error_code error;
  std::uint64_t key = 0;
  for (const std::string& part : {toolchain.identity(), fs::current_path(error).string(), source_,
                                  read_file(source_, largest_source)})
    key = extend(key, part);

  const fs::path cache = cache_folder();
  const fs::path cached_rule = cache / fmt::format("{:016x}.d", key);
  if (!cache.empty() && is_there(cached_rule))
    if (const auto name = plugin_name(key, cached_rule); name && is_there(cache / *name)) {
      path_ = cache / *name;
      return;
    }

  const bool caches = !cache.empty() && workshop_.open_in(cache);
  if (!caches && !workshop_.open_in(fs::temp_directory_path(error)))
    throw EnvironmentError("there is no folder to build " + source_ + " in",
                           "set XDG_CACHE_HOME or TMPDIR to one that can be written");
  const fs::path rule = workshop_.folder / "plugin.d";
  path_ = workshop_.folder / "plugin.so";
  const auto start = Clock::now();
  toolchain.build(source_, path_, rule);
  if (!caches) return;

  // A file that was saved during the build may not be what the compiler read.
  if (const auto name = plugin_name(key, rule, start)) {
    fs::rename(path_, cache / *name, error);
    if (!error) path_ = cache / *name;
    fs::rename(rule, cached_rule, error);
  }
  forget_unused(cache);
}

}  // namespace tutti::cli
