cmake_minimum_required(VERSION 3.24)
file(STRINGS python/sampan/_version.py version_line REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(sampan VERSION ${version} LANGUAGES CXX)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS python/sampan/_version.py)

# Without a Python, only the C library is built.
if(DEFINED Python_EXECUTABLE)
  set(python_given ON)
endif()

option(SAMPAN_DOUBLE "Compute in double precision" OFF)
option(SAMPAN_PYTHON "Build the Python extension" ${python_given})
option(SAMPAN_UNITY "Compile sources in groups, which is faster for a clean build" OFF)
option(SAMPAN_TESTS "Build the C++ tests" OFF)
option(SAMPAN_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(SAMPAN_FUZZ "Link the fuzz targets with libFuzzer; needs Clang" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CXX_FLAGS MATCHES "(^| )-O")
  string(APPEND CMAKE_CXX_FLAGS " -O2 -DNDEBUG")
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/dependencies.cmake)
include(cmake/unity.cmake)

add_library(sampan_options INTERFACE)
target_include_directories(sampan_options INTERFACE src)
target_compile_options(sampan_options INTERFACE -Wall -Wextra -Wno-missing-field-initializers)
target_link_libraries(sampan_options INTERFACE Threads::Threads)
if(SAMPAN_DOUBLE)
  target_compile_definitions(sampan_options INTERFACE SAMPAN_DOUBLE)
endif()
if(SAMPAN_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(sampan_options INTERFACE ${sanitizers})
  target_link_options(sampan_options INTERFACE ${sanitizers})
endif()

# A library of every source file below the given folders of src/sampan.
function(sampan_library name)
  list(TRANSFORM ARGN REPLACE "(.+)" "src/sampan/\\1/*.cc;src/sampan/\\1/*.h" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  list(FILTER sources EXCLUDE REGEX "/src/sampan/backend/cuda/")
  add_library(${name} STATIC ${sources})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(${name} PUBLIC sampan_options)
  sampan_join_sources(${name})
endfunction()

sampan_library(sampan_kernels base backend)
target_link_libraries(sampan_kernels PRIVATE sampan_highway)
# A multiply-add that the compiler fused in a loop but not in its tail would make a row's bits
# depend on its position.
target_compile_options(sampan_kernels PRIVATE -ffp-contract=off)

# All that inference needs.
sampan_library(sampan_runtime graph ops layers passes runtime formats)
target_link_libraries(sampan_runtime PUBLIC sampan_kernels PRIVATE nlohmann_json::nlohmann_json)

sampan_library(sampan_train train)
target_link_libraries(sampan_train PUBLIC sampan_runtime)

include(cmake/notices.cmake)
include(cmake/c_library.cmake)
include(cmake/debian.cmake)
include(cmake/cuda.cmake)
if(SAMPAN_PYTHON)
  include(cmake/python.cmake)
endif()
if(SAMPAN_TESTS)
  include(cmake/tests.cmake)
endif()
