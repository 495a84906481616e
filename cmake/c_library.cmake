# libsampan.so and libsampan.a, with their headers, CMake package and pkg-config file. They are made
# of the same objects as the Python extension.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

if(SAMPAN_DOUBLE)
  set(sampan_real double)
else()
  set(sampan_real float)
endif()
configure_file(include/paddle/config.h.in include/paddle/config.h @ONLY)

sampan_library(sampan_capi capi)
target_include_directories(sampan_capi PUBLIC include
  ${PROJECT_BINARY_DIR}/include ${PROJECT_BINARY_DIR}/include/paddle)
target_link_libraries(sampan_capi PUBLIC sampan_train)

set(objects)
foreach(part kernels runtime train capi)
  list(APPEND objects $<TARGET_OBJECTS:sampan_${part}>)
endforeach()
add_library(sampan SHARED ${objects})
add_library(sampan_static STATIC ${objects})
set_target_properties(sampan sampan_static PROPERTIES OUTPUT_NAME sampan LINKER_LANGUAGE CXX)
set_target_properties(sampan_static PROPERTIES EXPORT_NAME static)
set_target_properties(sampan PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
  LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/exports.map)
# nodelete: the thread pool's workers outlive dlclose.
target_link_options(sampan PRIVATE -static-libstdc++ -static-libgcc -pthread
  LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map
  LINKER:--gc-sections,--no-undefined,-z,nodelete)
target_link_libraries(sampan_static INTERFACE stdc++ m pthread)
add_custom_target(c_library DEPENDS sampan sampan_static)

# A wheel holds none of this, and a sanitized build serves only the tests.
set(component COMPONENT c_library)
if(SKBUILD OR SAMPAN_SANITIZE)
  set_target_properties(sampan sampan_static sampan_capi PROPERTIES EXCLUDE_FROM_ALL ON)
  list(APPEND component EXCLUDE_FROM_ALL)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/sampan)
install(TARGETS sampan sampan_static EXPORT sampan LIBRARY ${component} ARCHIVE ${component}
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/ TYPE INCLUDE ${component}
  FILES_MATCHING PATTERN *.h)
install(EXPORT sampan NAMESPACE sampan:: FILE sampan-config.cmake DESTINATION ${package_folder}
  ${component})
write_basic_package_version_file(sampan-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/sampan-config-version.cmake DESTINATION ${package_folder}
  ${component})

# The names that classic programs link against.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/classic)
file(CREATE_LINK libsampan.so ${PROJECT_BINARY_DIR}/classic/libpaddle_capi_shared.so SYMBOLIC)
file(CREATE_LINK libsampan.a ${PROJECT_BINARY_DIR}/classic/libpaddle_capi_whole.a SYMBOLIC)
install(DIRECTORY ${PROJECT_BINARY_DIR}/classic/ TYPE LIB ${component})

# Paths are relative to the file itself, so that the installed tree can be moved.
file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH pc_libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
string(REGEX REPLACE "/$" "" pc_to_prefix ${pc_to_prefix})
configure_file(cmake/sampan.pc.in sampan.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/sampan.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
  ${component})
