if(NOT ISOMEM_ACLSHMEM)
  return()
endif()

isomem_job_test(acl_engines SOURCES engines.c high_level.c udma.c PES 1 3)
# With one PE, ThreadSanitizer sees both ends of every transfer.
isomem_add_test(acl_engines.threads COMMAND acl_engines ENVIRONMENT ISOMEM_ENGINE_THREAD=on
                LABELS threads)
isomem_job_test(acl_ordering SOURCES ordering.c PES 2)
isomem_job_test(acl_gets_first SOURCES gets_first.c PES 2)
if(TARGET plugin_ucx)
  # With little room in the socket, most of a large reply is read long after the get arrived.
  isomem_add_test(acl_gets_first.small_socket COMMAND oshrun -np 2 $<TARGET_FILE:acl_gets_first>
                  ENVIRONMENT ISOMEM_NODE_SIZE=1 UCX_TCP_SNDBUF=128k)
endif()
isomem_cmocka_test(acl_rules SOURCES rules.c)
isomem_cmocka_test(acl_setup SOURCES setup.c LABELS threads)
isomem_add_test(acl_engines.check COMMAND oshrun --check -np 2 $<TARGET_FILE:acl_engines>)
isomem_add_test(acl_engines.roce COMMAND oshrun -np 2 $<TARGET_FILE:acl_engines> roce)
if(CMAKE_CXX_COMPILER)
  isomem_job_test(acl_cxx SOURCES cxx.cpp PES 2)
  add_executable(acl_kernel_names kernel_names.cpp)
  target_link_libraries(acl_kernel_names PRIVATE test_support isomem)
  isomem_add_test(acl_kernel_names COMMAND oshrun -np 2 $<TARGET_FILE:acl_kernel_names>)
  isomem_add_test(acl_cxx.overrun COMMAND acl_cxx overrun)
  set_tests_properties(acl_cxx.overrun PROPERTIES PASS_REGULAR_EXPRESSION
                       "aclshmemx_sdma_get_nbi: elem_size is 12001 elements.* only 12000")
endif()
if(ISOMEM_EXAMPLES)
  isomem_cmocka_test(acl_examples SOURCES examples.c)
  target_compile_definitions(acl_examples PRIVATE BUILD_DIR="${PROJECT_BINARY_DIR}"
                             RUN_SH="${PROJECT_SOURCE_DIR}/examples/sdma/run.sh"
                             FAULTY="$<TARGET_FILE:faulty_atomic_add>")
  add_executable(faulty_atomic_add short_add.c
                 ${PROJECT_SOURCE_DIR}/examples/udma_atomic_add/udma_atomic_add.c)
  target_link_libraries(faulty_atomic_add PRIVATE isomem)
  target_link_options(faulty_atomic_add PRIVATE "LINKER:--wrap=isomem_acl_atomic")
  add_dependencies(acl_examples faulty_atomic_add)
  isomem_cmocka_test(acl_scripts SOURCES scripts.c)
  target_compile_definitions(acl_scripts PRIVATE BUILD_DIR="${PROJECT_BINARY_DIR}"
                             SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endif()

foreach(mistake "MIXED_TYPES;must point to the same type" "FLOAT_ATOMIC;take 32- and 64-bit integers")
  list(POP_FRONT mistake name)
  isomem_add_test(acl_types.${name} COMMAND ${CMAKE_C_COMPILER} -fsyntax-only -D${name}
                  -I${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/wrong_types.c)
  set_tests_properties(acl_types.${name} PROPERTIES PASS_REGULAR_EXPRESSION "error: [^\n]*${mistake}")
endforeach()
# Without a mistake it compiles.
add_library(acl_types OBJECT wrong_types.c)
target_link_libraries(acl_types PRIVATE isomem)
