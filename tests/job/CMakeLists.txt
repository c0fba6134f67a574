add_library(job_common OBJECT jobs.c)
target_link_libraries(job_common PUBLIC test_listed isomem)
if(ISOMEM_SANITIZE)
  set(sanitize -fsanitize=${ISOMEM_SANITIZE})
endif()
target_compile_definitions(job_common PUBLIC SANITIZE="${sanitize}")

foreach(name misuse endings starts limits forks launcher builds output)
  isomem_cmocka_test(job_${name} SOURCES ${name}.c)
  target_link_libraries(job_${name} PRIVATE job_common)
  add_dependencies(job_${name} oshrun)
endforeach()

target_sources(job_launcher PRIVATE launcher_env.c launcher_hosts.c launcher_output.c launcher_memory.c
               launcher_system.c)
add_library(many_cpus MODULE many_cpus.c)
target_compile_definitions(many_cpus PRIVATE _GNU_SOURCE)
target_compile_options(many_cpus PRIVATE -fno-sanitize=all)
set_target_properties(many_cpus PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
                                           LINK_OPTIONS "")
add_dependencies(job_launcher oshcc many_cpus)
target_compile_definitions(job_launcher PRIVATE WITH_HWLOC=$<BOOL:${HWLOC_FOUND}>
                           MANY_CPUS="$<TARGET_FILE:many_cpus>")
target_compile_definitions(job_builds PRIVATE COMPILER="${CMAKE_C_COMPILER}"
  PROGRAMS="${CMAKE_CURRENT_SOURCE_DIR}/programs" OUTPUT="${CMAKE_CURRENT_BINARY_DIR}"
  LIBRARY_DIR="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}" WITH_UCX=$<TARGET_EXISTS:plugin_ucx>)
add_dependencies(job_builds oshcc oshcxx oshinfo isomem_static)

# The tests compile these themselves. This target only makes them known to the linter.
file(GLOB programs programs/*.c)
add_library(job_programs OBJECT EXCLUDE_FROM_ALL ${programs})
target_link_libraries(job_programs PRIVATE test_support isomem)
