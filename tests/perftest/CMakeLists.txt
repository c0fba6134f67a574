if(NOT ISOMEM_ACLSHMEM)
  return()
endif()

add_executable(faulty_perftest fault.c)
target_link_libraries(faulty_perftest PRIVATE perftest_objects)
target_link_options(faulty_perftest PRIVATE "LINKER:--wrap=cpu_measure")
target_include_directories(faulty_perftest PRIVATE ${PROJECT_SOURCE_DIR}/cmd/perftest)

isomem_cmocka_test(perftest_runs SOURCES runs.c)
target_compile_definitions(perftest_runs PRIVATE FAULTY="$<TARGET_FILE:faulty_perftest>"
                           MANUAL="${PROJECT_SOURCE_DIR}/man/isomem_perftest.1")
add_dependencies(perftest_runs faulty_perftest isomem_perftest)

# The system's Python comes first: it is the one that the matplotlib package serves.
find_program(PLOT_PYTHON python3 HINTS /usr/bin)
if(PLOT_PYTHON)
  isomem_add_test(perftest_plots COMMAND ${PLOT_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/plots.py
                                         ${PROJECT_BINARY_DIR}/bin)
endif()
