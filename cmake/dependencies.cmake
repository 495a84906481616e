# Both libraries are headers only. The system's copy is preferred; if it is missing or too old, a
# pinned release is downloaded and checked.
include(FetchContent)
find_package(Threads REQUIRED)

FetchContent_Declare(nlohmann_json
  URL https://github.com/nlohmann/json/releases/download/v3.11.3/json.tar.xz
  URL_HASH SHA256=d6c65aca6b1ed68e7a182f4757257b107ae403032760ed6ef121c9d55e81757d
  FIND_PACKAGE_ARGS 3.11)
FetchContent_MakeAvailable(nlohmann_json)

# Highway's CMake package would bring its library, and a copy of the headers alone has no package.
function(sampan_highway_version folder result)
  set(definitions)
  foreach(header highway.h base.h) # The version moved to the second in 1.2.
    if(EXISTS "${folder}/hwy/${header}")
      file(STRINGS "${folder}/hwy/${header}" lines REGEX "^#define HWY_(MAJOR|MINOR|PATCH) ")
      list(APPEND definitions ${lines})
    endif()
  endforeach()
  string(REGEX MATCHALL "[0-9]+" numbers "${definitions}")
  list(JOIN numbers . version)
  set(${result} "${version}" PARENT_SCOPE)
endfunction()

set(highway_oldest 1.0.3)
find_path(SAMPAN_HIGHWAY_INCLUDE hwy/highway.h)
sampan_highway_version("${SAMPAN_HIGHWAY_INCLUDE}" highway_version)
if(highway_version VERSION_GREATER_EQUAL highway_oldest)
  set(highway_include ${SAMPAN_HIGHWAY_INCLUDE})
else()
  message(STATUS "No Highway ${highway_oldest} or later is installed, so it is downloaded")
  # hwy/ has no CMakeLists.txt, so naming it keeps Highway's own libraries out of the build.
  FetchContent_Declare(highway
    URL https://github.com/google/highway/archive/refs/tags/${highway_oldest}.tar.gz
    URL_HASH SHA256=566fc77315878473d9a6bd815f7de78c73734acdcb745c3dde8579560ac5440e
    SOURCE_SUBDIR hwy)
  FetchContent_MakeAvailable(highway)
  set(highway_include ${highway_SOURCE_DIR})
endif()
add_library(sampan_highway INTERFACE)
target_include_directories(sampan_highway SYSTEM INTERFACE ${highway_include})
