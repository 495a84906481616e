#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <cerrno>

#include "sampan/base/file.h"
#include "sampan/bindings/common.h"
#include "sampan/formats/classic_files.h"

namespace sampan::python {
namespace {

void translate_file_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const FileError& error) {
    errno = error.code();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path());
  }
}

std::string_view view(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

template <class Work>
auto unlocked(const Work& work) {
  const WithoutGil released;
  return work();
}

}  // namespace

// Paths are bytes, since they need not be UTF-8.
void bind_files(nb::module_& module) {
  nb::register_exception_translator(translate_file_error);

  module.def("check_model", [](const std::string& json) { check_model(Description::parse(json)); });
  module.def("value_header", [](std::uint64_t count) {
    const ValueHeader header{.count = count};
    return nb::bytes(&header, sizeof header);
  });
  module.def(
      "parse_value_header",
      [](const nb::bytes& start, const std::string& quoted_name, std::optional<Index> size) {
        ValueHeader header{.value_bytes = 0};
        view(start).copy(reinterpret_cast<char*>(&header), sizeof header);
        return std::tuple(header.value_bytes, header.count, header.problem(quoted_name, size));
      },
      nb::arg("start"), nb::arg("quoted_name") = "", nb::arg("size") = nb::none());

  // The engine shares the inner pointer, which it can drop without Python's lock.
  struct SharedFile {
    std::shared_ptr<const OpenFile> file;
  };
  nb::class_<SharedFile>(module, "OpenFile")
      .def("__init__", [](SharedFile* self, const nb::bytes& path) {
        new (self) SharedFile{std::make_shared<const OpenFile>(std::string(view(path)))};
      });
  nb::enum_<FileTensor::Type>(module, "ItemType")
      .value("F16", FileTensor::Type::kFloat16)
      .value("BF16", FileTensor::Type::kBfloat16)
      .value("F32", FileTensor::Type::kFloat32)
      .value("F64", FileTensor::Type::kFloat64);
  module.def("set_in_file", [](ParameterSet& parameters, const std::string& name,
                               const SharedFile& shared, std::size_t start, FileTensor::Type type,
                               Index rows, Index width, bool transposed) {
    parameters.set_in_file(name, {shared.file, {start, type, rows, width, transposed}});
  });

  nb::enum_<FileKind>(module, "FileKind")
      .value("model", FileKind::kModel)
      .value("parameters", FileKind::kParameters)
      .value("checkpoint", FileKind::kCheckpoint);

  nb::class_<ModelFile>(module, "ModelFile")
      .def(nb::init<FileKind, std::string, std::shared_ptr<ParameterSet>, std::string>())
      .def_ro("kind", &ModelFile::kind)
      .def_ro("description", &ModelFile::description)
      .def_ro("metadata", &ModelFile::metadata)
      .def_rw("training", &ModelFile::training)
      .def("parameters", [](const ModelFile& file) { return file.parameters; })
      .def(
          "read_in_parts",
          [](ModelFile& file, const std::string& name,
             const std::function<Value(Index, Index)>& read) {
            file.in_parts[name] = [read](Range part) {
              return read(part.begin, part.size()).reals;
            };
          },
          "Makes saving take a parameter from `read(begin, count)`.")
      .def_static("load",
                  [](const nb::bytes& path) {
                    const std::string name(view(path));
                    return unlocked([&] { return ModelFile::load(name); });
                  })
      .def_static("from_bytes",
                  [](const nb::bytes& data) {
                    const std::string_view bytes = view(data);
                    return unlocked([&] { return ModelFile::from_bytes(bytes); });
                  })
      .def("save",
           [](const ModelFile& file, const nb::bytes& path) {
             const std::string name(view(path));
             unlocked([&] { file.save(name); });
           })
      .def("to_bytes", [](const ModelFile& file) {
        const std::string bytes = unlocked([&] { return file.to_bytes(); });
        return nb::bytes(bytes.data(), bytes.size());
      });
}

}  // namespace sampan::python
