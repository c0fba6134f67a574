option(ISOMEM_FUZZ "Link the parser tests with libFuzzer; see docs/design.md" OFF)
foreach(parser packet message hub)
  add_executable(fuzz_${parser} fuzz_${parser}.c)
  target_include_directories(fuzz_${parser} PRIVATE ../support)
  target_link_libraries(fuzz_${parser} PRIVATE isomem_parts)
  if(ISOMEM_FUZZ)
    target_link_options(fuzz_${parser} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz_${parser} PRIVATE fuzz_seeded.c)
    isomem_add_test(network.fuzz_${parser} COMMAND fuzz_${parser})
  endif()
endforeach()
target_compile_definitions(fuzz_packet PRIVATE ROUNDS=20000)
target_compile_definitions(fuzz_message PRIVATE ROUNDS=5000)
target_compile_definitions(fuzz_hub PRIVATE ROUNDS=500)
isomem_cmocka_test(network_bursts INTERNAL SOURCES bursts.c)

add_library(network_scenarios OBJECT scenarios.c)
target_link_libraries(network_scenarios PRIVATE test_support isomem)
isomem_cmocka_test(network_loopback SOURCES loopback.c $<TARGET_OBJECTS:network_scenarios>
                   LABELS threads)
add_library(network_namespaces OBJECT namespaces.c)
target_link_libraries(network_namespaces PUBLIC test_support)
foreach(name hosts interfaces)
  isomem_cmocka_test(network_${name} SOURCES ${name}.c $<TARGET_OBJECTS:network_scenarios>)
  target_link_libraries(network_${name} PRIVATE network_namespaces)
endforeach()
isomem_cmocka_test(network_waits SOURCES waits.c LABELS threads)
isomem_cmocka_test(network_wires SOURCES wires.c LABELS threads)
target_link_libraries(network_wires PRIVATE job_common)
foreach(name network_loopback network_interfaces network_wires)
  target_compile_definitions(${name} PRIVATE WITH_UCX=$<TARGET_EXISTS:plugin_ucx>)
endforeach()

# Without its fences, a correct test fails on the shuffled transport.
# Timing has a part in that, so seeds are tried until one does.
isomem_add_test(network.a_missing_fence_is_noticed
                COMMAND sh -c "seq 50 | while read seed && ISOMEM_TEST_SHUFFLE=$seed \"$@\"\ndo :\ndone" sh
                        $<TARGET_FILE:oshrun> -np 2 $<TARGET_FILE:api_transfers>
                        a_fence_keeps_a_flag_behind_a_large_put
                ENVIRONMENT ISOMEM_NODE_SIZE=1 ISOMEM_TEST_IGNORE_FENCES=on)
set_tests_properties(network.a_missing_fence_is_noticed PROPERTIES
                     PASS_REGULAR_EXPRESSION "failed: pattern_holds")

set(mpirun "")
set(with_mpi "")
find_program(OPEN_MPIRUN NAMES mpirun.openmpi orterun)
pkg_check_modules(OPEN_MPI QUIET IMPORTED_TARGET ompi-c)
# Debian ships the pkg-config file with the commands, and the headers apart from them.
find_path(OPEN_MPI_HEADERS mpi.h PATHS ${OPEN_MPI_INCLUDE_DIRS} NO_DEFAULT_PATH)
if(TARGET plugin_pmix AND OPEN_MPIRUN AND OPEN_MPI_HEADERS)
  add_executable(with_mpi with_mpi.c)
  # Open MPI has a shmem.h of its own, so ours must come first.
  target_link_libraries(with_mpi PRIVATE isomem test_support PkgConfig::OPEN_MPI)
  add_dependencies(network_hosts with_mpi)
  set(mpirun ${OPEN_MPIRUN})
  set(with_mpi $<TARGET_FILE:with_mpi>)
endif()
target_compile_definitions(network_hosts PRIVATE MPIRUN="${mpirun}" WITH_MPI="${with_mpi}")
