# Proves from the symbols that some test calls each OpenSHMEM routine of LIBRARY, and that each
# standard one has a profiling twin at the same address. PROGRAMS is the folder of the tests.
cmake_minimum_required(VERSION 3.21)

execute_process(COMMAND ${NM} -D --defined-only ${LIBRARY} OUTPUT_VARIABLE table
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[0-9a-f]+ [TW] (p?(sh[a-z]+|start_pes|_my_pe|_num_pes))[a-z0-9_]*" rows "${table}")

file(GLOB programs ${PROGRAMS}/*)
execute_process(COMMAND ${NM} -D --undefined-only ${programs} OUTPUT_VARIABLE used ERROR_QUIET)
string(REGEX MATCHALL "U [a-z0-9_]+@ISOMEM" used "${used}")
foreach(use ${used})
  string(REGEX REPLACE "U (.*)@.*" "\\1" name "${use}")
  set(called_${name} TRUE)
endforeach()

foreach(row ${rows})
  string(REGEX MATCH "([0-9a-f]+) . (.*)" row "${row}")
  set(address_${CMAKE_MATCH_2} ${CMAKE_MATCH_1})
  list(APPEND names ${CMAKE_MATCH_2})
endforeach()
list(FILTER names EXCLUDE REGEX "^p")
list(LENGTH names count)
if(count LESS 1500)
  message(FATAL_ERROR "found only ${count} routines in ${LIBRARY}")
endif()

foreach(name ${names})
  # Programs for the GPU are built only where its toolkit is.
  if(NOT called_${name} AND NOT name MATCHES "^shmemx_cuda_")
    message(SEND_ERROR "no test calls ${name}")
  endif()
  if(NOT name MATCHES "^shmemx_" AND NOT "${address_p${name}}" STREQUAL "${address_${name}}")
    message(SEND_ERROR "${name} has no profiling twin")
  endif()
endforeach()
message(STATUS "${count} routines")
