isomem_cmocka_test(profiles SOURCES report.c endings.c trace.c)
target_compile_options(profiles PRIVATE -g -fno-optimize-sibling-calls)
target_compile_definitions(profiles PRIVATE HAS_LINES=$<TARGET_EXISTS:plugin_source>)
isomem_cmocka_test(profile_advice INTERNAL SOURCES advice.c)
