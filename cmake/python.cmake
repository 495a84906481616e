find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_STRIP_TRAILING_WHITESPACE OUTPUT_VARIABLE nanobind_ROOT)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS src/sampan/bindings/*.cc)
# NOMINSIZE: batch conversion is on the hot path, and nanobind would compile it with -Os.
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(_core PRIVATE sampan_train)
sampan_join_sources(_core)

install(TARGETS _core LIBRARY DESTINATION sampan)

if(SKBUILD)
  file(GLOB nanobind_licence "${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE")
  sampan_notice(bindings/nanobind "${nanobind_licence}")
  # nanobind brings this hash table, whose licence is only in the first comment of its headers.
  file(READ "${nanobind_ROOT}/../ext/robin_map/include/tsl/robin_hash.h" header)
  string(REGEX REPLACE "#ifndef.*" "" comment "${header}")
  file(WRITE "${sampan_notices}/bindings/robin-map.txt" "${comment}")
  install(DIRECTORY "${sampan_notices}/engine/" "${sampan_notices}/bindings/"
    DESTINATION "${SKBUILD_METADATA_DIR}/licenses")
endif()

# The stub is made by importing the module, which a sanitized one allows only after LD_PRELOAD.
if(NOT SAMPAN_SANITIZE)
  nanobind_add_stub(_core_stub MODULE _core OUTPUT _core.pyi
    PYTHON_PATH $<TARGET_FILE_DIR:_core> DEPENDS _core)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi DESTINATION sampan)
endif()
