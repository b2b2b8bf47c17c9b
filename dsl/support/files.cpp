#include <tutti/dsl/error.h>
#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/text.h>

#include <fcntl.h>
#include <fmt/core.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>
#include <utility>

namespace tutti {
namespace {

namespace fs = std::filesystem;

Diagnostic file_diagnostic(std::string_view action, const std::string& path, int code) {
  return {.place = FileLocation(path),
          .message = fmt::format("cannot {}: {}", action, std::generic_category().message(code))};
}

/// Resolves symbolic links. Unlike `fs::canonical`, also follows a link whose target does not
/// exist.
fs::path resolve_symlinks(const std::string& path) {
  constexpr int max_links = 40;
  fs::path target = path;
  std::error_code error;
  for (int links = 0; fs::is_symlink(target, error); ++links) {
    if (links == max_links) throw_file_error("write", path, ELOOP);
    target = target.parent_path() / fs::read_symlink(target, error);
  }
  return target;
}

}  // namespace

void throw_file_error(std::string_view action, const std::string& path, int code) {
  constexpr std::array bad_paths{ENOENT, ENOTDIR, EISDIR, EEXIST,      EACCES,
                                 EPERM,  EROFS,   ELOOP,  ENAMETOOLONG};
  if (std::ranges::count(bad_paths, code) > 0)
    throw UsageError(file_diagnostic(action, path, code));
  throw EnvironmentError(file_diagnostic(action, path, code));
}

std::string read_file(const std::string& path, std::int64_t limit) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  struct stat status{};
  if (!file || ::fstat(::fileno(file.get()), &status) != 0)
    throw UsageError(file_diagnostic("read", path, errno));

  if (S_ISDIR(status.st_mode)) throw UsageError(file_diagnostic("read", path, EISDIR));

  // A pipe reports no size, so keep growing the buffer until a read reaches the end of the file.
  std::string bytes;
  std::int64_t size = status.st_size;
  for (std::int64_t filled = 0; size <= limit;) {
    bytes.resize(std::clamp<std::int64_t>(std::max(size, 2 * filled),
                                          std::min<std::int64_t>(limit, 1 << 16), limit) +
                 1);
    filled += static_cast<std::int64_t>(
        std::fread(bytes.data() + filled, 1, bytes.size() - filled, file.get()));
    if (std::ferror(file.get()) != 0) throw UsageError(file_diagnostic("read", path, errno));
    if (std::feof(file.get()) != 0) {
      bytes.resize(filled);
      return bytes;
    }
    size = filled;
  }
  throw UsageError(Diagnostic{
      .place = FileLocation(path),
      .message = fmt::format("the file is larger than the limit of {}", format_size(limit))});
}

std::string decode_text(std::string bytes, const std::string& file) {
  if (bytes.starts_with("\xef\xbb\xbf")) return bytes.substr(3);
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff")) return bytes;

  iconv_t converter = ::iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1)
    throw_file_error("decode UTF-16", file, errno);
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  ::iconv(converter, &in, &in_left, &out, &out_left);
  ::iconv_close(converter);
  if (in_left > 0) throw UsageError(file_diagnostic("decode UTF-16", file, EILSEQ));
  text.resize(text.size() - out_left);
  return text;
}

void create_folder(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw_file_error("create the folder", path, error.value());
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  if (path_.empty()) throw UsageError("the name of the output file is empty");
  open();
  // The open above only checked that the path is writable. Remove the temporary file until the
  // first write, so that a process that is interrupted before then leaves nothing behind.
  if (!temporary_.empty()) discard();
}

OutputFile::~OutputFile() { discard(); }

void OutputFile::open() {
  struct stat status{};
  const bool exists = ::stat(path_.c_str(), &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    // Renaming over a read-only file would bypass its protection, so check the permission first.
    if (exists && ::access(path_.c_str(), W_OK) != 0) throw_file_error("write", path_, errno);
    static std::atomic<int> serial;
    const fs::path target = resolve_symlinks(path_);
    target_ = target;
    signals_.emplace();
    do {
      temporary_ = target.parent_path() / fmt::format(".tutti-{}-{}", ::getpid(), serial++);
      descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (descriptor_ < 0 && errno == EEXIST);
    if (descriptor_ >= 0 && exists) ::fchmod(descriptor_, status.st_mode & ACCESSPERMS);
  }
  if (descriptor_ < 0) throw_file_error("write", path_, errno);
  opened_ = true;
}

void OutputFile::discard() {
  if (descriptor_ >= 0) ::close(std::exchange(descriptor_, -1));
  if (!temporary_.empty()) ::unlink(std::exchange(temporary_, {}).c_str());
  signals_.reset();
  opened_ = false;
}

void OutputFile::write(std::string_view bytes) {
  if (!opened_) open();
  while (!bytes.empty()) {
    DeferredSignals::throw_if_pending();
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw_file_error("write", path_, errno);
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

void OutputFile::close() {
  if (!opened_) open();
  if (descriptor_ < 0) return;
  if (::close(std::exchange(descriptor_, -1)) != 0) throw_file_error("write", path_, errno);
  DeferredSignals::throw_if_pending();
}

void OutputFile::commit() {
  close();
  if (!temporary_.empty() && std::rename(temporary_.c_str(), target_.c_str()) != 0)
    throw_file_error("write", path_, errno);
  temporary_.clear();
  signals_.reset();
}

}  // namespace tutti
