# ctest reads this. Each case of a program that has the main() of listed.c becomes a test of its
# own, so that one which is skipped is counted as that.
function(isomem_list_cases name program environment labels)
  execute_process(COMMAND env ${environment} ${program} --list
                  OUTPUT_VARIABLE cases RESULT_VARIABLE failed ERROR_QUIET)
  string(REGEX MATCHALL "[^\n]+" cases "${cases}")
  if(failed OR NOT cases)
    add_test(${name} ${program})
    set_tests_properties(${name} PROPERTIES LABELS "${labels}")
    return()
  endif()
  foreach(case ${cases})
    add_test(${name}.${case} ${program})
    set_tests_properties(${name}.${case} PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77
                         ENVIRONMENT "TEST_FILTER=${case};${environment}" LABELS "${labels}")
  endforeach()
endfunction()
