if(NOT ISOMEM_ACLSHMEM)
  return()
endif()

isomem_job_test(ccu_job SOURCES job.c PES 2 3)
# ThreadSanitizer gets one PE. With more, our threads copy chunks for a peer, and it cannot see the
# order that the peer's process then gives them.
foreach(engine off on)
  isomem_add_test(ccu_job.alone.${engine} COMMAND oshrun -np 1 $<TARGET_FILE:ccu_job>
                  ENVIRONMENT ISOMEM_ENGINE_THREAD=${engine} LABELS threads)
endforeach()
isomem_cmocka_test(ccu_errors SOURCES errors.c)

# swapped.c compiles as it is, and must not with any one call's addresses swapped.
function(ccu_swap_tests language compiler)
  set(compile ${compiler} -x ${language} -fsyntax-only -I${PROJECT_SOURCE_DIR}/include
              ${CMAKE_CURRENT_SOURCE_DIR}/swapped.c)
  isomem_add_test(ccu_swapped.${language}.none COMMAND ${compile} -Wall -Wextra -pedantic -Werror)
  foreach(call WRITE READ BUFFER)
    isomem_add_test(ccu_swapped.${language}.${call} COMMAND ${compile} -w -DSWAP_${call})
    set_tests_properties(ccu_swapped.${language}.${call} PROPERTIES
                         PASS_REGULAR_EXPRESSION "error.*(Local|Remote)Addr")
  endforeach()
endfunction()

ccu_swap_tests(c ${CMAKE_C_COMPILER})
if(CMAKE_CXX_COMPILER)
  ccu_swap_tests(c++ ${CMAKE_CXX_COMPILER})
  isomem_job_test(ccu_cxx SOURCES cxx.cpp PES 2)
  add_executable(ccu_declared declared.cpp)
  target_link_libraries(ccu_declared PRIVATE test_support isomem)
  isomem_add_test(ccu_declared COMMAND oshrun -np 3 $<TARGET_FILE:ccu_declared>)
endif()

if(ISOMEM_EXAMPLES AND CMAKE_CXX_COMPILER)
  foreach(pes 1 2 5)
    isomem_add_test(ccu_ring_allreduce.${pes}
                    COMMAND oshrun -np ${pes} $<TARGET_FILE:ccu_ring_allreduce>)
  endforeach()
endif()

# Only makes the file known to the linter.
add_library(ccu_swapped OBJECT EXCLUDE_FROM_ALL swapped.c)
target_link_libraries(ccu_swapped PRIVATE isomem)
