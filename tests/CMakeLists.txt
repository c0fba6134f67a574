add_subdirectory(cuda/gpu)

find_path(CMOCKA_INCLUDE cmocka.h)
find_library(CMOCKA_LIBRARY cmocka)
if(NOT CMOCKA_INCLUDE OR NOT CMOCKA_LIBRARY)
  message(STATUS "isomem: no cmocka, so the tests are left out")
  return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)

add_library(test_support STATIC support/harness.c)
target_include_directories(test_support PUBLIC support ${CMOCKA_INCLUDE})
target_compile_definitions(test_support PUBLIC _GNU_SOURCE BIN_DIR="${PROJECT_BINARY_DIR}/bin")
target_link_libraries(test_support PUBLIC ${CMOCKA_LIBRARY} Threads::Threads m)

if(ISOMEM_SANITIZE MATCHES address)
  # gcc 12's leak checker guesses where a plugin's thread-local variables are, and crashes when
  # they happen to lie 16 bytes into a page.
  set(test_environment LSAN_OPTIONS=intercept_tls_get_addr=0)
endif()

# Status 77 skips, and so does a skip in Python's unittest.
# The label "threads" selects a test for ThreadSanitizer.
function(isomem_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "COMMAND;CONFIGURATIONS;ENVIRONMENT;LABELS")
  add_test(NAME ${name} CONFIGURATIONS ${arg_CONFIGURATIONS} COMMAND ${arg_COMMAND})
  list(APPEND arg_ENVIRONMENT ${test_environment})
  set_tests_properties(${name} PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77
                       SKIP_REGULAR_EXPRESSION "\nOK .skipped="
                       ENVIRONMENT "${arg_ENVIRONMENT}" LABELS "${arg_LABELS}")
endfunction()

# A cmocka program. It links the library, or with INTERNAL its hidden parts. Unless it has a main(),
# it gets that of support/listed.c, and each case is the test NAME.CASE.
function(isomem_cmocka_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "INTERNAL" "" "SOURCES;LABELS")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE test_listed $<IF:$<BOOL:${arg_INTERNAL}>,isomem_parts,isomem>)
  list(GET arg_SOURCES 0 first)
  file(STRINGS ${first} has_main REGEX "^int main")
  if(has_main)
    isomem_add_test(${name} COMMAND ${name} LABELS ${arg_LABELS})
    return()
  endif()
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}.cmake)
  file(GENERATE OUTPUT ${script} CONTENT "include(\"${PROJECT_SOURCE_DIR}/tests/support/cases.cmake\")
isomem_list_cases(${name} \"$<TARGET_FILE:${name}>\" \"${test_environment}\" \"${arg_LABELS}\")\n")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${script})
endfunction()

# A correct program, which runs under oshrun on each count of PES, and once in each other setup.
function(isomem_job_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PES;LABELS")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE test_support isomem)
  foreach(pes ${arg_PES})
    isomem_add_test(${name}.${pes} COMMAND oshrun -np ${pes} $<TARGET_FILE:${name}>
                    ENVIRONMENT ISOMEM_ENGINE_THREAD=off LABELS ${arg_LABELS})
  endforeach()
  isomem_add_test(${name}.engine COMMAND oshrun -np 2 $<TARGET_FILE:${name}>
                  ENVIRONMENT ISOMEM_ENGINE_THREAD=on LABELS ${arg_LABELS})
  isomem_add_test(${name}.network COMMAND oshrun -np 3 $<TARGET_FILE:${name}>
                  ENVIRONMENT ISOMEM_NODE_SIZE=1 ISOMEM_NETWORK=tcp LABELS ${arg_LABELS})
  isomem_add_test(${name}.machines COMMAND oshrun -np 4 $<TARGET_FILE:${name}>
                  ENVIRONMENT ISOMEM_NODE_SIZE=2 ISOMEM_NETWORK=$<IF:$<TARGET_EXISTS:plugin_ucx>,ucx,tcp>
                  LABELS ${arg_LABELS})
  isomem_add_test(${name}.shuffled COMMAND oshrun -np 3 $<TARGET_FILE:${name}>
                  ENVIRONMENT ISOMEM_NODE_SIZE=1 ISOMEM_TEST_SHUFFLE=1 LABELS ${arg_LABELS})
endfunction()

isomem_add_subfolders()
