#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "sampan/base/buffer.h"
#include "sampan/runtime/parameters.h"

namespace sampan {

enum class FileKind : char { kModel, kParameters, kCheckpoint };

// "model", "parameters" or "checkpoint".
const char* name_of(FileKind kind);

// The contents of a model, a parameter file or a checkpoint; docs/files.md defines the format.
// Values go straight between the file and their arrays, and none is held twice.
struct ModelFile {
  FileKind kind = FileKind::kModel;
  // JSON, for Description::parse. That of a parameter file has no layers.
  std::string description;
  // Holds at least the description's parameters; only those are saved.
  std::shared_ptr<ParameterSet> parameters;
  // The user's JSON.
  std::string metadata = "null";

  // Only in a checkpoint: the engine's state as named arrays, and the front end's as JSON.
  std::map<std::string, Array<Real>> reals;
  std::map<std::string, Array<double>> doubles;
  std::map<std::string, Array<Index>> integers;
  std::string training = "null";

  // For saving: the parameters whose values come from a function, a range at a time.
  std::map<std::string, std::function<Array<Real>(Range)>> in_parts;

  // These take any kind of file, in either precision. They throw FormatError if it is damaged,
  // foreign or too new, and FileError (base/file.h) if it cannot be read.
  static ModelFile load(const std::string& path);
  static ModelFile from_bytes(std::string_view bytes);
  // Whether these bytes, of which 64 are enough, begin as such a file does.
  static bool has_signature(std::string_view start);

  // Replaces `path` atomically and syncs it, or throws FileError and leaves it as it was.
  void save(const std::string& path) const;
  std::string to_bytes() const;
};

}  // namespace sampan
