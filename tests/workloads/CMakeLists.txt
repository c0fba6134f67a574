if(ISOMEM_EXAMPLES)
  isomem_cmocka_test(workloads SOURCES workloads.c)
  add_dependencies(workloads oshcc oshrun moe matmul_allreduce work_queue)
  if(NOT ISOMEM_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
    target_compile_definitions(workloads PRIVATE EXAMPLES="${PROJECT_SOURCE_DIR}/examples"
                               CHECKED_PROGRAM="${CMAKE_CURRENT_BINARY_DIR}/checked")
  endif()
endif()
