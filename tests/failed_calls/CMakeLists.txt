isomem_cmocka_test(failed_calls SOURCES calls.c)
target_compile_definitions(failed_calls PRIVATE WITH_CCU=$<BOOL:${ISOMEM_ACLSHMEM}>)
add_dependencies(failed_calls oshrun)
