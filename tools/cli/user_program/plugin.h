// Builds a user's C++ file into a shared library, with a cache.
#pragma once

#include <tutti/dsl/support/deferred_signals.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace tutti::cli {

inline constexpr std::int64_t max_source_bytes = 1 << 28;

/// A user's file, built as a shared library. The constructor reuses the cached library if the file,
/// everything it includes and the compiler are unchanged, and otherwise builds it. If no cache
/// folder is usable, the file is built every time.
class Plugin {
 public:
  explicit Plugin(std::string source);

  const std::string& source() const { return source_; }
  const std::string& path() const { return path_; }

 private:
  /// A temporary build directory. The destructor removes it, with whatever was not moved to the
  /// cache.
  struct BuildDir {
    BuildDir() = default;
    BuildDir(const BuildDir&) = delete;
    BuildDir& operator=(const BuildDir&) = delete;
    ~BuildDir();

    /// Creates a uniquely named directory under `parent`. Returns false on failure.
    bool create_in(const std::filesystem::path& parent);

    std::filesystem::path folder;
    std::optional<DeferredSignals> signals;  // Set while the compiler runs.
  };

  std::string source_;
  std::string path_;
  BuildDir build_dir_;
};

}  // namespace tutti::cli
