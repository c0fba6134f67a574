isomem_cmocka_test(membership_quorum INTERNAL SOURCES quorum.c)
isomem_cmocka_test(membership SOURCES shrink.c join.c spares.c checkpoints.c stale.c isolated.c
                   leave.c leave_causes.c leave_races.c LABELS threads)
isomem_cmocka_test(membership_network SOURCES partitions.c chaos.c)
target_link_libraries(membership PRIVATE job_common)
target_link_libraries(membership_network PRIVATE job_common network_namespaces)
add_dependencies(membership oshrun)
target_compile_definitions(membership PRIVATE WITH_UCX=$<TARGET_EXISTS:plugin_ucx>)
