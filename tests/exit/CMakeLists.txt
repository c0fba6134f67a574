add_executable(exit_cxx cxx.cpp)
target_link_libraries(exit_cxx PRIVATE isomem Threads::Threads)

isomem_cmocka_test(exits SOURCES exits.c)
isomem_cmocka_test(exit_calls SOURCES calls.c)
isomem_cmocka_test(exit_global SOURCES global.c)
isomem_cmocka_test(exit_overlap SOURCES overlap.c)
isomem_cmocka_test(exit_races SOURCES races.c LABELS threads)
foreach(name exits exit_calls exit_global exit_overlap exit_races)
  target_link_libraries(${name} PRIVATE job_common)
  add_dependencies(${name} oshrun exit_cxx)
  target_compile_definitions(${name} PRIVATE CXX_PROGRAM="$<TARGET_FILE:exit_cxx>"
                             WITH_UCX=$<TARGET_EXISTS:plugin_ucx>)
endforeach()
