# With SAMPAN_UNITY, several sources are compiled as one file, so that the standard headers are
# read once for all of them. That makes a clean build, and clang-tidy, several times faster.

# The names of the constants, types and functions that a source defines outside any class.
function(sampan_defined_names source result)
  file(STRINGS ${source} lines REGEX "^[A-Za-z[]")
  string(REGEX REPLACE "[][]|template <>;[^;]*" "" lines "${lines}")
  string(REGEX MATCHALL "(class|enum class|enum|struct|using) [A-Za-z0-9]+|[ &*][a-z_0-9]+\\(| k[A-Z][A-Za-z0-9]*"
    names "${lines}")
  list(TRANSFORM names REPLACE "^(class|enum class|enum|struct|using)?[ &*]" "")
  set(${result} "${names}" PARENT_SCOPE)
endfunction()

# Deals a target's sources into groups in which no two define the same name. A file's path chooses
# its group, so that a new file leaves the other groups compiled.
function(sampan_join_sources target)
  if(NOT SAMPAN_UNITY)
    return()
  endif()
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  list(LENGTH sources count)
  math(EXPR groups "1 + ${count} / 16")
  foreach(source IN LISTS sources)
    # Highway includes such a file again for each instruction set.
    file(STRINGS ${source} reincluded REGEX "HWY_TARGET_INCLUDE")
    if(reincluded)
      continue()
    endif()
    sampan_defined_names(${source} names)
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${source})
    string(MD5 hash ${path})
    string(SUBSTRING ${hash} 0 6 hash)
    foreach(attempt RANGE 999)
      set(group ${attempt})
      if(attempt LESS groups)
        math(EXPR group "(0x${hash} + ${attempt}) % ${groups}")
      endif()
      set(new_names "${names}")
      list(REMOVE_ITEM new_names "" ${names_${group}})
      if(new_names STREQUAL names)
        list(APPEND names_${group} ${names})
        set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
        break()
      endif()
    endforeach()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()
