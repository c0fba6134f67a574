isomem_cmocka_test(process_descriptors SOURCES descriptors.c)
isomem_cmocka_test(process_fork_handlers SOURCES fork_handlers.c)
isomem_cmocka_test(process_cancel SOURCES cancel.c)
target_compile_definitions(process_cancel PRIVATE WITH_UCX=$<TARGET_EXISTS:plugin_ucx>)
foreach(name process_cancel process_descriptors process_fork_handlers)
  target_link_libraries(${name} PRIVATE job_common)
  add_dependencies(${name} oshrun)
endforeach()

target_compile_definitions(process_descriptors PRIVATE WITH_UCX=$<TARGET_EXISTS:plugin_ucx>)

add_library(early SHARED programs/early.c)

# The loader initialises libraries from the last to the first, so `early` would come before isomem.
function(fork_program name source)
  add_executable(${name} programs/${source})
  target_include_directories(${name} PRIVATE ../support ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(${name} PRIVATE _GNU_SOURCE)
  target_link_libraries(${name} PRIVATE ${ARGN} early Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE LINKER:--no-as-needed)
  set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON)
  add_dependencies(process_fork_handlers ${name} isomem)
endfunction()

fork_program(allocator_shared allocator.c isomem)
fork_program(allocator_archive allocator.c isomem_static)
fork_program(loader_with_handlers loader.c)
fork_program(loader_plain loader.c)
target_compile_definitions(loader_with_handlers PRIVATE OWN_HANDLERS)
target_compile_definitions(process_fork_handlers PRIVATE LIBRARY="$<TARGET_FILE:isomem>"
                           BUILT="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
