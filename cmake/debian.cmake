# The C library as a Debian package: cpack, in a build folder that has built c_library.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME libsampan-dev)
set(CPACK_PACKAGE_CONTACT "Sampan maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Deep learning for ragged and sparse data: the C library")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Runs and trains saved Sampan models from C and C++, with the classic PaddlePaddle C API.")
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_STRIP_FILES ON)
install(FILES LICENSE DESTINATION share/doc/${CPACK_PACKAGE_NAME} RENAME copyright
  COMPONENT debian EXCLUDE_FROM_ALL)
install(DIRECTORY "${sampan_notices}/engine/" DESTINATION share/doc/${CPACK_PACKAGE_NAME}/licenses
  COMPONENT debian EXCLUDE_FROM_ALL)
set(CPACK_INSTALL_CMAKE_PROJECTS
  "${PROJECT_BINARY_DIR};sampan;c_library;/" "${PROJECT_BINARY_DIR};sampan;debian;/")
include(CPack)
