isomem_cmocka_test(failure SOURCES returned.c stuck.c unseen.c)
target_link_libraries(failure PRIVATE job_common)
target_compile_definitions(failure PRIVATE WITH_UCX=$<TARGET_EXISTS:plugin_ucx>)
add_dependencies(failure oshrun)

if(ISOMEM_EXAMPLES)
  add_executable(survive_watched ${PROJECT_SOURCE_DIR}/examples/survive/survive.c leftovers.c)
  target_link_libraries(survive_watched PRIVATE test_support isomem rt)
  target_link_options(survive_watched PRIVATE
    LINKER:--wrap=shmemx_init_attr,--wrap=shmemx_instance_replace,--wrap=shmem_finalize)
  target_sources(failure PRIVATE survive.c)
  target_compile_definitions(failure PRIVATE SURVIVE="$<TARGET_FILE:survive_watched>")
  add_dependencies(failure survive_watched)
endif()

isomem_cmocka_test(failed_calls SOURCES calls.c)
target_compile_definitions(failed_calls PRIVATE WITH_CCU=$<BOOL:${ISOMEM_ACLSHMEM}>)
add_dependencies(failed_calls oshrun)
