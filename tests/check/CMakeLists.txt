isomem_cmocka_test(check_waits SOURCES waits.c)
isomem_cmocka_test(check_delay SOURCES delay.c)
target_compile_options(check_waits PRIVATE -g -fno-optimize-sibling-calls)

if(NOT TARGET plugin_source OR CMAKE_CROSSCOMPILING)
  return()
endif()
add_executable(run_pairs run_pairs.c)
target_link_libraries(run_pairs PRIVATE test_support)

# Builds a program with oshcc, as a user would. SOURCES lack their ".c". A sanitizer of this build
# is only linked, as the library needs it.
function(isomem_oshcc_program program compiler)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;FLAGS;LIBRARIES")
  set(oshcc ${CMAKE_COMMAND} -E env SHMEM_CC=${compiler} $<TARGET_FILE:oshcc> ${arg_FLAGS})
  if(ISOMEM_SANITIZE)
    set(sanitize -fsanitize=${ISOMEM_SANITIZE})
  endif()
  set(objects)
  foreach(source ${arg_SOURCES})
    get_filename_component(object ${source} NAME)
    set(object ${program}.${object}.o)
    add_custom_command(OUTPUT ${object}
      COMMAND ${oshcc} -Wall -Wextra -c ${CMAKE_CURRENT_SOURCE_DIR}/${source}.c -o ${object}
      DEPENDS ${source}.c pair.h oshcc ${arg_LIBRARIES} VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  list(TRANSFORM arg_LIBRARIES REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
  add_custom_command(OUTPUT ${program}
    COMMAND ${oshcc} ${objects} ${archives} -lm ${sanitize} -o ${program}
    DEPENDS ${objects} isomem isomem_race VERBATIM)
  get_filename_component(name ${program} NAME)
  add_custom_target(check_${name} ALL DEPENDS ${program})
endfunction()

# A program of pairs (pair.h). With MACHINES, one compiler's also runs with each PE on a machine of
# its own.
function(isomem_pairs name compiler)
  cmake_parse_arguments(PARSE_ARGV 2 arg "MACHINES" "" "SOURCES;FLAGS;RUN")
  get_filename_component(compiler_name ${compiler} NAME)
  set(program ${CMAKE_CURRENT_BINARY_DIR}/${name}_${compiler_name})
  isomem_oshcc_program(${program} ${compiler} SOURCES pair ${arg_SOURCES} FLAGS ${arg_FLAGS})
  isomem_add_test(check_${name}.${compiler_name} COMMAND run_pairs ${program} ${arg_RUN}
                  ENVIRONMENT "ASAN_OPTIONS=detect_leaks=0")
  if(arg_MACHINES AND compiler STREQUAL first_compiler)
    isomem_add_test(check_${name}.machines COMMAND run_pairs ${program} ${arg_RUN}
                    ENVIRONMENT "ASAN_OPTIONS=detect_leaks=0" ISOMEM_NODE_SIZE=1)
  endif()
endfunction()

set(compilers ${CMAKE_C_COMPILER})
if(NOT ISOMEM_SANITIZE)
  find_program(GCC_PROGRAM gcc)
  find_program(CLANG_PROGRAM clang)
  set(compilers ${GCC_PROGRAM} ${CLANG_PROGRAM})
  list(FILTER compilers EXCLUDE REGEX NOTFOUND)
endif()
list(GET compilers 0 first_compiler)
set(plain -g -O0) # an optimiser may merge the calls of two lines
foreach(compiler ${compilers})
  if(ISOMEM_SANITIZE MATCHES thread)
    break() # its hooks and its thread would be in the way
  endif()
  isomem_pairs(faults ${compiler} SOURCES faults faults_requests FLAGS ${plain} RUN --check)
  if(ISOMEM_ACLSHMEM)
    isomem_pairs(engines ${compiler} SOURCES faults_engines FLAGS ${plain} RUN --check)
  endif()
  isomem_pairs(races ${compiler} MACHINES SOURCES races_order races_sync races_long races_requests
               FLAGS --check -O2)
  execute_process(COMMAND ${compiler} -fopenmp -include omp.h -E -x c /dev/null
                  RESULT_VARIABLE lacks_openmp OUTPUT_QUIET ERROR_QUIET)
  if(NOT lacks_openmp)
    isomem_pairs(threads ${compiler} SOURCES races_threads races_concurrent
                 FLAGS --check -O2 -fopenmp)
  endif()
endforeach()
if(NOT ISOMEM_SANITIZE MATCHES thread)
  isomem_pairs(two_machines ${first_compiler} SOURCES races_machines FLAGS --check -O2)
endif()

# Only for the linters, which need a command for each source.
add_library(check_pairs OBJECT EXCLUDE_FROM_ALL pair.c faults.c faults_engines.c races_order.c
                                                races_sync.c races_long.c races_threads.c
                                                races_concurrent.c faults_requests.c
                                                races_requests.c races_machines.c)
target_link_libraries(check_pairs PRIVATE isomem)
target_compile_options(check_pairs PRIVATE -fopenmp)

# Correct programs must stay clean.
foreach(program api_routines api_collectives api_transfers api_threads)
  isomem_add_test(check_clean.${program} COMMAND oshrun -np 3 --check $<TARGET_FILE:${program}>)
endforeach()
# The race detector finds nothing in them either. A report would give a nonzero status.
if(NOT ISOMEM_SANITIZE)
  foreach(sources "threads;kernels" "transfers;sync;memory")
    list(GET sources 0 name)
    list(TRANSFORM sources PREPEND ../api/)
    set(program ${CMAKE_CURRENT_BINARY_DIR}/instrumented_${name})
    isomem_oshcc_program(${program} ${CMAKE_C_COMPILER} SOURCES ${sources} LIBRARIES api_common
                         FLAGS --check -O1 -D_GNU_SOURCE -I${PROJECT_SOURCE_DIR}/tests/support)
    isomem_add_test(check_clean.instrumented_${name} COMMAND oshrun -np 3 ${program})
    isomem_add_test(check_clean.instrumented_${name}.machines COMMAND oshrun -np 4 ${program}
                    ENVIRONMENT ISOMEM_NODE_SIZE=2)
  endforeach()
  set(program ${CMAKE_CURRENT_BINARY_DIR}/instrumented_queue)
  isomem_oshcc_program(${program} ${CMAKE_C_COMPILER} SOURCES ../queue/model
                       FLAGS --check -O1 -D_GNU_SOURCE -I${PROJECT_SOURCE_DIR}/tests/support)
  isomem_add_test(check_clean.instrumented_queue COMMAND oshrun -np 3 ${program})
endif()
isomem_add_test(check_clean.threads LABELS threads
                COMMAND oshrun -np 2 --check --trace /dev/null $<TARGET_FILE:api_threads>)
isomem_add_test(check_clean.machines COMMAND oshrun -np 4 --check $<TARGET_FILE:api_transfers>
                ENVIRONMENT ISOMEM_NODE_SIZE=2)
foreach(example moe matmul_allreduce work_queue notifywait tp_allreduce_udma udma_atomic_add
                udma_demo udma_qp_demo)
  if(ISOMEM_EXAMPLES AND ISOMEM_ACLSHMEM)
    isomem_add_test(check_clean.${example} COMMAND oshrun -np 3 --check $<TARGET_FILE:${example}>)
  endif()
endforeach()
