add_library(api_common STATIC cases.c elements.c model_collectives.c model_rma.c model_waits.c named.c)
target_link_libraries(api_common PUBLIC test_support isomem)

# Thousands of one-line adapters, which compile much faster plain.
set_source_files_properties(named.c generic.c overloaded.cpp PROPERTIES
                            COMPILE_OPTIONS "-O0;-g0;-fno-sanitize=all")

isomem_job_test(api_routines SOURCES routines.c inlined.c generic.c PES 1 2 3 8)
if(CMAKE_CXX_COMPILER)
  target_sources(api_routines PRIVATE overloaded.cpp)
  target_compile_definitions(api_routines PRIVATE WITH_CXX)
endif()
isomem_job_test(api_collectives SOURCES teams.c collectives.c reductions.c PES 1 2 3 8 20)
isomem_add_test(api_collectives.large_machines COMMAND oshrun -np 20 $<TARGET_FILE:api_collectives>
                the_bits_of_a_result_do_not_depend_on_the_count a_nan_wins_in_min_and_max
                ENVIRONMENT ISOMEM_NODE_SIZE=9)
isomem_cmocka_test(api_overlaps SOURCES overlaps.c)
isomem_cmocka_test(api_short_buffers SOURCES short_buffers.c)
isomem_cmocka_test(api_float_modes SOURCES float_modes.c)
isomem_job_test(api_transfers SOURCES transfers.c sync.c memory.c PES 1 2 3 8 LABELS threads)
isomem_job_test(api_threads SOURCES threads.c kernels.c PES 1 2 3 8 LABELS threads)
isomem_job_test(api_atomics SOURCES atomics.c PES 3 LABELS threads)
if(CMAKE_CXX_COMPILER)
  target_sources(api_atomics PRIVATE atomics_overloaded.cpp)
endif()
isomem_add_test(api_atomics.checked COMMAND oshrun --check -np 2 $<TARGET_FILE:api_atomics>)
foreach(program api_atomics api_routines api_collectives api_transfers api_threads)
  target_link_libraries(${program} PRIVATE api_common)
endforeach()

isomem_add_test(api_symbols COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:isomem>
                -DPROGRAMS=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} -P ${CMAKE_CURRENT_SOURCE_DIR}/symbols.cmake)
isomem_add_test(api_macros COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_C_COMPILER}
                -DINCLUDE=${PROJECT_SOURCE_DIR}/include -DWORK=${CMAKE_CURRENT_BINARY_DIR}
                -P ${CMAKE_CURRENT_SOURCE_DIR}/macros.cmake)
