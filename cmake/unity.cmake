# With SAMPAN_UNITY, several sources are compiled as one file, so that the standard headers are
# read once for all of them. That makes a clean build, and clang-tidy, several times faster.

# The names of the constants, types and functions that a source defines outside any class.
function(sampan_defined_names source result)
  file(STRINGS ${source} lines REGEX "^[A-Za-z[]")
  string(REGEX REPLACE "[][]|template <>;[^;]*" "" lines "${lines}")
  string(REGEX MATCHALL "(class|struct|using) [A-Za-z0-9]+|[ &*][a-z_0-9]+\\(| k[A-Z][A-Za-z0-9]*"
    names "${lines}")
  list(TRANSFORM names REPLACE "^(class|struct|using)?[ &*]" "")
  set(${result} "${names}" PARENT_SCOPE)
endfunction()

# Deals a target's sources into groups in which no two define the same name.
function(sampan_join_sources target)
  if(NOT SAMPAN_UNITY)
    return()
  endif()
  set(most_in_a_group 16)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  foreach(source IN LISTS sources)
    # Highway includes such a file again for each instruction set.
    file(STRINGS ${source} reincluded REGEX "HWY_TARGET_INCLUDE")
    if(reincluded)
      continue()
    endif()
    sampan_defined_names(${source} names)
    foreach(group RANGE 999)
      set(new_names "${names}")
      list(REMOVE_ITEM new_names "" ${names_${group}})
      list(LENGTH members_${group} count)
      if(new_names STREQUAL names AND count LESS most_in_a_group)
        list(APPEND names_${group} ${names})
        list(APPEND members_${group} ${source})
        set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
        break()
      endif()
    endforeach()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()
