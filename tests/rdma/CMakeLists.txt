# What needs an RDMA device or two NUMA nodes skips without. `make test-rdma` builds the target
# rdma_tests, and runs this folder in an emulated machine that has both. CI runs the short_ cases.
isomem_cmocka_test(rdma_numa SOURCES numa.c)
add_custom_target(rdma_tests DEPENDS oshrun rdma_numa)
if(TARGET plugin_verbs)
  add_dependencies(rdma_tests endpoint_tests)
  foreach(name transfers chaos processes)
    isomem_add_test(rdma_endpoints.${name} COMMAND endpoint_${name} ENVIRONMENT TEST_FILTER=*_by_rdma)
    set_tests_properties(rdma_endpoints.${name} PROPERTIES TIMEOUT 600)
  endforeach()
  isomem_add_test(rdma_endpoints.short_stale COMMAND endpoint_transfers
                  ENVIRONMENT TEST_FILTER=a_stale_descriptor_moves_nothing_by_rdma)
  set_tests_properties(rdma_endpoints.short_stale PROPERTIES TIMEOUT 600)
endif()
if(NOT TARGET plugin_ucx)
  return()
endif()

# These put functions of their own in the place of those of UCX and the verbs library.
pkg_check_modules(UCX QUIET ucx)
foreach(name one_sided late_writes device)
  isomem_cmocka_test(rdma_${name} SOURCES ${name}.c)
  target_include_directories(rdma_${name} PRIVATE ${UCX_INCLUDE_DIRS})
  target_link_libraries(rdma_${name} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(rdma_${name} PROPERTIES ENABLE_EXPORTS ON)
  add_dependencies(rdma_tests rdma_${name})
endforeach()
isomem_cmocka_test(rdma_memory SOURCES memory.c)
isomem_cmocka_test(rdma_order SOURCES order.c LABELS threads)
# To ThreadSanitizer, a flag that UCX writes in place of a card races with whoever waits for it.
string(COMPARE NOTEQUAL "${ISOMEM_SANITIZE}" thread plain_flags)
target_compile_definitions(rdma_order PRIVATE PLAIN_FLAGS=${plain_flags})
add_dependencies(rdma_tests rdma_memory rdma_order)

set(emulated api_atomics api_transfers api_threads)
if(ISOMEM_ACLSHMEM)
  list(APPEND emulated acl_ordering acl_gets_first)
endif()
foreach(program ${emulated})
  isomem_add_test(rdma_emulated.${program} COMMAND oshrun -np 2 $<TARGET_FILE:${program}>
                  ENVIRONMENT ISOMEM_NODE_SIZE=1 ISOMEM_RDMA=on ISOMEM_TEST_EMULATE_RDMA=on
                              UCX_TLS=tcp UCX_NET_DEVICES=lo)
endforeach()

# A program that checks itself, on two machines of one PE and of two. PES stands for their number.
function(rdma_program_test name)
  foreach(pes 2 4)
    math(EXPR node_size "${pes} / 2")
    list(TRANSFORM ARGN REPLACE "^PES$" ${pes} OUTPUT_VARIABLE command)
    isomem_add_test(${name}.${pes} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/on_device ${command}
                    ENVIRONMENT ISOMEM_NODE_SIZE=${node_size} ISOMEM_RDMA=on)
    set_tests_properties(${name}.${pes} PROPERTIES TIMEOUT 600
                         FAIL_REGULAR_EXPRESSION "UCX +(WARN|ERROR)")
  endforeach()
endfunction()

function(rdma_job_test program)
  rdma_program_test(rdma_programs.${program} $<TARGET_FILE:oshrun> -np PES $<TARGET_FILE:${program}>
                    ${ARGN})
  add_dependencies(rdma_tests ${program})
endfunction()

foreach(program api_atomics api_routines api_collectives api_transfers api_threads)
  rdma_job_test(${program})
endforeach()
if(ISOMEM_EXAMPLES)
  foreach(program moe matmul_allreduce work_queue)
    # The examples are built for this processor, which the emulator may not match.
    file(GLOB sources ${PROJECT_SOURCE_DIR}/examples/${program}/*.c)
    add_executable(portable_${program} EXCLUDE_FROM_ALL ${sources})
    target_link_libraries(portable_${program} PRIVATE workload m isomem)
    target_compile_definitions(portable_${program} PRIVATE _GNU_SOURCE)
    rdma_job_test(portable_${program} --rounds 2)
  endforeach()
endif()
if(ISOMEM_ACLSHMEM)
  rdma_job_test(acl_engines)
  rdma_program_test(rdma_programs.perftest ${PROJECT_BINARY_DIR}/bin/rdma_perftest -pes PES -t all
                    --exponent-range 13 15 --loop-count 10)
  add_dependencies(rdma_tests isomem_perftest)
endif()
