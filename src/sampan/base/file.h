#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "sampan/base/error.h"

namespace sampan {

// The system refused to read or write a file. It is an OSError in Python.
class FileError : public Error {
 public:
  FileError(int code, const std::string& path);

  int code() const { return code_; }  // as errno
  const char* path() const { return path_.what(); }

 private:
  int code_;
  std::runtime_error path_;  // a string that is copied without throwing
};

// A regular file or a block of memory, read from start to end.
class ByteSource {
 public:
  static ByteSource open(const std::string& path);
  // The bytes must outlive the source.
  static ByteSource over(std::string_view bytes) { return {-1, "", bytes, bytes.size()}; }
  ~ByteSource();
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;

  std::size_t remaining() const { return remaining_; }
  // Reads exactly `count` bytes, or throws FormatError.
  void read(char* target, std::size_t count);
  // Throws a FormatError: the file 'path' `problem`.
  [[noreturn]] void refuse(std::string_view problem) const;

 private:
  ByteSource(int descriptor, std::string path, std::string_view bytes, std::size_t size)
      : descriptor_(descriptor), path_(std::move(path)), bytes_(bytes), remaining_(size) {}

  int descriptor_;
  std::string path_;
  std::string_view bytes_;
  std::size_t remaining_;
};

// A regular file that any thread may read at any place, even after it is renamed or removed.
class OpenFile {
 public:
  explicit OpenFile(std::string path);
  ~OpenFile();
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  // Reads exactly `count` bytes, or throws FormatError.
  void read(std::size_t offset, char* target, std::size_t count) const;
  // Throws FormatError if it was written after it was opened. What was read before is then void.
  void check_unchanged() const;

 private:
  [[noreturn]] void refuse_changed() const;

  std::string path_;
  int descriptor_ = -1;
  std::int64_t size_ = 0;
  std::int64_t modified_ = 0;
};

// A new file that takes the place of `path` at commit(), whole and synced, or not at all. Until
// then it is `.sampan-*.partial` in the same folder. A symbolic link is followed, and the
// permissions of a replaced file are kept.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::size_t offset, std::string_view bytes);
  void commit();

 private:
  std::string path_;    // as given, for messages
  std::string target_;  // with links resolved
  std::string folder_;
  std::string partial_;
  int descriptor_ = -1;
};

}  // namespace sampan
