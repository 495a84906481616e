#include "sampan/base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <system_error>
#include <utility>

namespace sampan {
namespace {

template <class Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

// Zero for a regular file, or else an errno.
int irregularity(const struct stat& status) {
  if (S_ISREG(status.st_mode)) return 0;
  return S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
}

void check_name(const std::string& path) {
  if (path.empty()) throw FileError(ENOENT, path);
  if (path.find('\0') != std::string::npos) throw FileError(EINVAL, path);
}

int open_regular(const std::string& path, struct stat& status) {
  check_name(path);
  // Without O_NONBLOCK, opening a named pipe would wait for its writer.
  const int descriptor =
      uninterrupted([&] { return ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); });
  if (descriptor < 0) throw FileError(errno, path);
  if (const int code = fstat(descriptor, &status) == 0 ? irregularity(status) : errno) {
    close(descriptor);
    throw FileError(code, path);
  }
  return descriptor;
}

// In nanoseconds, of which only equality counts.
std::int64_t modified(const struct stat& status) {
  return static_cast<std::int64_t>(
      (static_cast<std::uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000) + status.st_mtim.tv_nsec);
}

}  // namespace

FileError::FileError(int code, const std::string& path)
    : Error(text(std::generic_category().message(code), ": '", path, "'")),
      code_(code),
      path_(path) {}

ByteSource ByteSource::open(const std::string& path) {
  struct stat status = {};
  const int descriptor = open_regular(path, status);
  return {descriptor, path, {}, static_cast<std::size_t>(status.st_size)};
}

ByteSource::~ByteSource() {
  if (descriptor_ >= 0) close(descriptor_);
}

void ByteSource::read(char* target, std::size_t count) {
  if (count > remaining_) refuse("is cut short");
  remaining_ -= count;
  if (descriptor_ < 0) {
    bytes_.remove_prefix(bytes_.copy(target, count));
    return;
  }
  while (count > 0) {
    const ssize_t got = uninterrupted([&] { return ::read(descriptor_, target, count); });
    if (got < 0) throw FileError(errno, path_);
    if (got == 0) refuse("was cut short while it was being read");
    target += got;
    count -= got;
  }
}

void ByteSource::refuse(std::string_view problem) const {
  throw FormatError(descriptor_ < 0 ? text("the data ", problem)
                                    : text("the file '", path_, "' ", problem));
}

OpenFile::OpenFile(std::string path) : path_(std::move(path)) {
  struct stat status = {};
  descriptor_ = open_regular(path_, status);
  size_ = status.st_size;
  modified_ = modified(status);
}

OpenFile::~OpenFile() { close(descriptor_); }

void OpenFile::read(std::size_t offset, char* target, std::size_t count) const {
  for (std::size_t done = 0; done < count;) {
    const ssize_t got = uninterrupted([&] {
      return pread(descriptor_, target + done, count - done, static_cast<off_t>(offset + done));
    });
    if (got < 0) throw FileError(errno, path_);
    if (got == 0) refuse_changed();
    done += got;
  }
}

void OpenFile::check_unchanged() const {
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0) throw FileError(errno, path_);
  if (status.st_size != size_ || modified(status) != modified_) refuse_changed();
}

void OpenFile::refuse_changed() const {
  throw FormatError(
      text("the file '", path_, "' was overwritten while it was in use; load the model again"));
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  check_name(path_);
  std::array<char, PATH_MAX> resolved{};
  target_ = realpath(path_.c_str(), resolved.data()) != nullptr ? resolved.data() : path_;
  const std::size_t slash = target_.rfind('/');
  folder_ = slash == std::string::npos ? "./" : target_.substr(0, slash + 1);

  struct stat old = {};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  if (replaces && irregularity(old) != 0) throw FileError(irregularity(old), path_);
  const mode_t mode = replaces ? old.st_mode & 0777 : 0666;
  while (descriptor_ < 0) {
    const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
    partial_ = text(folder_, ".sampan-", getpid(), "-", now, ".partial");
    descriptor_ = ::open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor_ < 0 && errno != EEXIST && errno != EINTR) throw FileError(errno, path_);
  }
  if (replaces) fchmod(descriptor_, mode);  // past the umask; some file systems have no modes
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!partial_.empty()) unlink(partial_.c_str());
}

void AtomicFile::write(std::size_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = uninterrupted([&] {
      return pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    });
    if (written <= 0) throw FileError(written < 0 ? errno : ENOSPC, path_);
    offset += written;
    bytes.remove_prefix(written);
  }
}

void AtomicFile::commit() {
  if (uninterrupted([&] { return fsync(descriptor_); }) != 0 ||
      close(std::exchange(descriptor_, -1)) != 0 ||
      rename(partial_.c_str(), target_.c_str()) != 0) {
    throw FileError(errno, path_);
  }
  partial_.clear();
  // The new name lasts only once the folder is synced. Some folders may be written but not opened,
  // and some file systems cannot sync one; the file is in place all the same.
  descriptor_ = ::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ >= 0 && uninterrupted([&] { return fsync(descriptor_); }) != 0 && errno == EIO) {
    throw FileError(EIO, path_);
  }
}

}  // namespace sampan
