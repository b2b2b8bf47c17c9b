#pragma once

#include <filesystem>
#include <string>

namespace tutti::cli {

/// A user's file as a shared library: from the cache, if the file, all that it includes and the
/// compiler are as they were, and otherwise newly built. Without a cache it is built every time.
class Plugin {
 public:
  explicit Plugin(std::string source);

  const std::string& source() const { return source_; }
  const std::string& path() const { return path_; }

 private:
  /// Where the build is done. It goes away with all that did not move to the cache.
  struct Workshop {
    Workshop() = default;
    Workshop(const Workshop&) = delete;
    Workshop& operator=(const Workshop&) = delete;
    ~Workshop();

    bool open_in(const std::filesystem::path& parent);

    std::filesystem::path folder;
  };

  std::string source_;
  std::string path_;
  Workshop workshop_;
};

}  // namespace tutti::cli
