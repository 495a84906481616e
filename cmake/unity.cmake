# With SAMPAN_UNITY, the sources of a folder are compiled as one file, so that the standard headers
# are read once for all of them. That makes a clean build, and clang-tidy, several times faster.
# The private names of a folder's sources must therefore differ, unless a source is listed here.

# Highway includes each of these again for each instruction set.
file(GLOB compiled_alone CONFIGURE_DEPENDS src/sampan/backend/cpu/simd/*.cc)
# Others use this table, whose specialisation would have to come first.
list(APPEND compiled_alone src/sampan/backend/cpu/reference/matmul.cc)
# These name their inputs and settings as other ops of their folders do.
list(APPEND compiled_alone
  src/sampan/ops/image/convolution.cc
  src/sampan/ops/image/pooling.cc
  src/sampan/ops/scan/beam_search.cc
  src/sampan/ops/structured/ranking.cc)
set_source_files_properties(${compiled_alone} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

function(sampan_join_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SAMPAN_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP "${group}")
  endforeach()
endfunction()
