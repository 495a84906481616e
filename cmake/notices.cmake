# Binaries contain other libraries' code, whose licences must travel with them. The texts come from
# the copies that are compiled, so none is kept here.
set(sampan_notices "${PROJECT_BINARY_DIR}/notices")

# Other systems keep licences elsewhere, and a build for one's own use needs none.
function(sampan_notice library file)
  if(EXISTS "${file}")
    configure_file("${file}" "${sampan_notices}/${library}.txt" COPYONLY)
  else()
    message(STATUS "The licence of ${library} was not found: add it before you pass binaries on")
  endif()
endfunction()

file(MAKE_DIRECTORY "${sampan_notices}/engine" "${sampan_notices}/bindings")
if(highway_SOURCE_DIR)
  sampan_notice(engine/highway "${highway_SOURCE_DIR}/LICENSE")
else()
  sampan_notice(engine/highway /usr/share/doc/libhwy-dev/copyright)
endif()
if(nlohmann_json_SOURCE_DIR)
  sampan_notice(engine/nlohmann-json "${nlohmann_json_SOURCE_DIR}/LICENSE.MIT")
else()
  sampan_notice(engine/nlohmann-json /usr/share/doc/nlohmann-json3-dev/copyright)
endif()
