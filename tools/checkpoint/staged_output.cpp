#include <tutti/dsl/support/files.h>
#include <tutti/tools/checkpoint/messages.h>
#include <tutti/tools/checkpoint/staged_output.h>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>

namespace tutti::checkpoint {
namespace {

namespace fs = std::filesystem;

/// An output folder has this file, with the name of each other file on a line. A later conversion
/// replaces the folder only if it has nothing else.
constexpr const char* file_list_name = ".tutti-files";

fs::path resolve_path(const std::string& path, std::string_view action) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  const fs::path resolved = error ? absolute : fs::weakly_canonical(absolute, error);
  if (error) throw_file_error(action, path, error.value());
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

bool is_within(const fs::path& inner, const fs::path& outer) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

}  // namespace

StagedOutput::StagedOutput(std::string path, bool is_folder)
    : path_(std::move(path)), is_folder_(is_folder) {
  if (path_.empty()) throw UsageError("the name of the output is empty");
  target_ = resolve_path(path_, "write");
  require_replaceable();
}

StagedOutput::~StagedOutput() {
  // A network file system cannot remove a folder while its files are open.
  files_.abandon();
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove_all(temporary_, ignored);
}

void StagedOutput::require_apart_from(const std::string& input) const {
  const fs::path resolved = resolve_path(input, "read");
  const char* help = "write the output somewhere else";
  if (is_within(resolved, target_))
    fail(path_, fmt::format("the output would replace the input '{}'", input), help);
  if (is_within(target_, resolved))
    fail(path_, fmt::format("the output would be inside the input '{}'", input), help);
}

int StagedOutput::create(const std::string& name, std::int64_t bytes) {
  return files_.add_output(temporary_folder() / (is_folder_ ? name : target_.filename().string()),
                           shown_path(name), bytes);
}

void StagedOutput::create_safetensors(const std::string& name, std::optional<Metadata> metadata,
                                      const std::vector<StoredTensor*>& tensors, int rank) {
  SafetensorsHeader header{std::move(metadata)};
  for (const StoredTensor* tensor : tensors)
    header.entries.push_back({tensor->name, tensor->type, tensor->layout.local_shape(rank)});
  const std::string start = format_header(header, shown_path(name));
  std::int64_t bytes = std::ssize(start);
  for (const HeaderEntry& entry : header.entries) bytes += entry.bytes();
  const int file = create(name, bytes);
  files_.write(file, 0, start);
  for (int i = 0; i < length(tensors); ++i)
    tensors[i]->shards.push_back({header.entries[i].offset, file});
}

void StagedOutput::write_text(const std::string& name, std::string_view text) {
  files_.write(create(name, std::ssize(text)), 0, text);
}

const fs::path& StagedOutput::temporary_folder() {
  static std::atomic<int> serial;
  while (temporary_.empty()) {
    const fs::path folder =
        target_.parent_path() / fmt::format(".tutti-{}-{}", ::getpid(), serial++);
    if (::mkdir(folder.c_str(), 0777) == 0)
      temporary_ = folder;
    else if (errno != EEXIST)
      throw_file_error("write", path_, errno);
  }
  return temporary_;
}

void StagedOutput::commit() {
  if (is_folder_)
    write_text(file_list_name,
               fmt::format("{}\n", fmt::join(list_folder(temporary_folder()), "\n")));
  files_.close_all();
  require_replaceable();  // A file may have been added during the conversion.
  const fs::path staged = is_folder_ ? temporary_ : temporary_ / target_.filename();
  if (struct stat earlier{}; ::stat(target_.c_str(), &earlier) == 0)
    ::chmod(staged.c_str(), earlier.st_mode & ALLPERMS);
  if (std::rename(staged.c_str(), target_.c_str()) == 0) return;
  if (errno != ENOTEMPTY && errno != EEXIST) throw_file_error("write", path_, errno);
  replace_folder();
}

std::string StagedOutput::shown_path(const std::string& name) const {
  return is_folder_ ? (fs::path(path_) / name).string() : path_;
}

void StagedOutput::require_replaceable() const {
  std::error_code error;
  const fs::file_status status = fs::status(target_, error);
  if (!fs::exists(status)) return;
  if (is_folder_ ? !fs::is_directory(status) : !fs::is_regular_file(status))
    fail(path_, fmt::format("the output is a {0}, but this exists and is not a {0}",
                            is_folder_ ? "folder" : "regular file"));
  // A rename would bypass the protection of a read-only output.
  if (::access(target_.c_str(), W_OK) != 0) throw_file_error("write", path_, errno);
  if (!is_folder_) return;

  std::string listed = fmt::format("\n{}\n", file_list_name);
  if (fs::is_regular_file(target_ / file_list_name, error))
    listed += read_file(target_ / file_list_name, max_header_bytes);
  std::vector<std::string> others;
  for (const std::string& name : list_folder(path_))
    if (listed.find("\n" + name + "\n") == std::string::npos ||
        fs::is_directory(target_ / name, error))
      others.push_back(name);
  if (!others.empty())
    fail(path_,
         fmt::format("the folder has {}, which tutti did not write", quote_first_few(others)),
         "the output replaces the whole folder, so name a new one or an earlier output");
}

/// Afterwards, `temporary_` names the earlier output.
void StagedOutput::replace_folder() {
  if (::renameat2(AT_FDCWD, temporary_.c_str(), AT_FDCWD, target_.c_str(), RENAME_EXCHANGE) == 0)
    return;
  if (errno != EINVAL && errno != ENOSYS) throw_file_error("write", path_, errno);
  // NFS cannot exchange two names, so the earlier output is first moved aside.
  const fs::path earlier = temporary_.string() + "-earlier";
  if (std::rename(target_.c_str(), earlier.c_str()) != 0) throw_file_error("write", path_, errno);
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) {
    const int code = errno;
    std::ignore = std::rename(earlier.c_str(), target_.c_str());
    throw_file_error("write", path_, code);
  }
  temporary_ = earlier;
}

}  // namespace tutti::checkpoint
