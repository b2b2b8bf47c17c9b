// The cache holds two kinds of file. KEY.d is the dependency file from a source's last build, where
// KEY is a hash of the source's text and path, the working directory and the toolchain. HASH.so is
// a plug-in, where HASH combines KEY with the contents of every file that KEY.d lists.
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
using FileClock = fs::file_time_type::clock;

constexpr std::chrono::days cache_lifetime{30};

std::uint64_t hash_combine(std::uint64_t hash, const std::string& text) {
  return mix64(hash) ^ std::hash<std::string>()(text);
}

/// Returns an empty path if neither XDG_CACHE_HOME nor HOME is an absolute path.
fs::path cache_folder() {
  if (const fs::path named = environment_variable("XDG_CACHE_HOME"); named.is_absolute())
    return named / "tutti/programs";
  const fs::path home = environment_variable("HOME");
  return home.is_absolute() ? home / ".cache/tutti/programs" : fs::path();
}

/// Returns the plug-in's file name in the cache. Returns nullopt if `depfile` or a file that it
/// lists cannot be read, or if a listed file was modified at or after `since`.
std::optional<std::string> plugin_name(std::uint64_t key, const fs::path& depfile,
                                       fs::file_time_type since = fs::file_time_type::max()) try {
  const std::vector<std::string> files = parse_prerequisites(read_file(depfile, max_source_bytes));
  for (const std::string& file : files) {
    key = hash_combine(key, read_file(file, max_source_bytes));
    std::error_code ignored;
    if (const auto written = fs::last_write_time(file, ignored);
        written >= since && written <= FileClock::now())
      return std::nullopt;
  }
  return files.empty() ? std::nullopt : std::optional(fmt::format("{:016x}.so", key));
} catch (const UsageError&) {
  return std::nullopt;
}

/// Returns whether `file` exists, and updates its modification time to mark it as used. A failed
/// update is ignored, so a read-only cache still works.
bool touch_if_exists(const fs::path& file) {
  std::error_code ignored;
  fs::last_write_time(file, FileClock::now(), ignored);
  return fs::exists(file, ignored);
}

/// Removes the entries that have not been used for `cache_lifetime`.
void evict_unused(const fs::path& cache) {
  std::error_code error;
  for (fs::directory_iterator entry(cache, error), end; entry != end; entry.increment(error))
    if (const auto used = entry->last_write_time(error);
        !error && used < FileClock::now() - cache_lifetime)
      fs::remove_all(*entry, error);
}

}  // namespace

Plugin::BuildDir::~BuildDir() {
  std::error_code ignored;
  if (!folder.empty()) fs::remove_all(folder, ignored);
}

bool Plugin::BuildDir::create_in(const fs::path& parent) {
  std::error_code error;
  fs::create_directories(parent, error);
  std::string name = parent / "tutti-build-XXXXXX";
  if (error || ::mkdtemp(name.data()) == nullptr) return false;
  folder = fs::absolute(name);
  return true;
}

Plugin::Plugin(std::string source) : source_(std::move(source)) {
  const Toolchain toolchain;
  // The key includes the path, because it affects include lookup and appears in error messages.
  std::error_code error;
  std::uint64_t key = 0;
  for (const std::string& part : {toolchain.identity(), fs::current_path(error).string(), source_,
                                  read_file(source_, max_source_bytes)})
    key = hash_combine(key, part);

  const fs::path cache = cache_folder();
  const fs::path cached_depfile = cache / fmt::format("{:016x}.d", key);
  if (!cache.empty() && touch_if_exists(cached_depfile))
    if (const auto name = plugin_name(key, cached_depfile);
        name && touch_if_exists(cache / *name)) {
      path_ = cache / *name;
      return;
    }

  const bool uses_cache = !cache.empty() && build_dir_.create_in(cache);
  if (!uses_cache && !build_dir_.create_in(fs::temp_directory_path(error)))
    throw EnvironmentError("there is no folder to build " + source_ + " in",
                           "set XDG_CACHE_HOME or TMPDIR to a writable folder");
  const fs::path depfile = build_dir_.folder / "plugin.d";
  path_ = build_dir_.folder / "plugin.so";
  const auto start = FileClock::now();
  build_dir_.signals.emplace();
  toolchain.build(source_, path_, depfile);
  DeferredSignals::throw_if_pending();
  build_dir_.signals.reset();
  if (!uses_cache) return;

  // Do not cache the plug-in if a file was modified during the build, because the compiler may have
  // read the older contents.
  if (const auto name = plugin_name(key, depfile, start)) {
    fs::rename(path_, cache / *name, error);
    if (!error) path_ = cache / *name;
    fs::rename(depfile, cached_depfile, error);
    fs::remove(build_dir_.folder, error);  // Fails unless both files have moved.
  }
  evict_unused(cache);
}

}  // namespace tutti::cli
