# The cases that end in _by_rdma skip, except in the machine of `make test-rdma`.
add_library(endpoint_support OBJECT support.c)
target_link_libraries(endpoint_support PRIVATE test_support isomem)
add_custom_target(endpoint_tests)
foreach(name transfers chaos processes strangers)
  set(labels threads)
  if(name STREQUAL processes)
    set(labels "")
  endif()
  isomem_cmocka_test(endpoint_${name} SOURCES ${name}.c $<TARGET_OBJECTS:endpoint_support>
                     LABELS ${labels})
  add_dependencies(endpoint_tests endpoint_${name})
endforeach()
set(rounds 340)
if(ISOMEM_SANITIZE)
  set(rounds 60)
endif()
target_compile_definitions(endpoint_chaos PRIVATE ROUNDS=${rounds})
target_link_libraries(endpoint_strangers PRIVATE isomem_internal)

add_executable(fuzz_endpoint fuzz_endpoint.c)
target_include_directories(fuzz_endpoint PRIVATE ../support)
target_link_libraries(fuzz_endpoint PRIVATE isomem_parts)
if(ISOMEM_FUZZ)
  target_link_options(fuzz_endpoint PRIVATE -fsanitize=fuzzer)
else()
  target_sources(fuzz_endpoint PRIVATE ../network/fuzz_seeded.c)
  target_compile_definitions(fuzz_endpoint PRIVATE ROUNDS=50000)
  isomem_add_test(endpoint_fuzz COMMAND fuzz_endpoint)
endif()

# The emulator's compiler links no sanitizer.
if(TARGET emulator AND NOT ISOMEM_SANITIZE)
  set(program ${CMAKE_CURRENT_BINARY_DIR}/endpoint_gpu)
  add_custom_command(OUTPUT ${program}
    COMMAND ${CMAKE_COMMAND} -E env SHMEM_CLANG=${ISOMEM_CLANG} $<TARGET_FILE:oshcxx> --emulate
            -Wall -Wextra ${CMAKE_CURRENT_SOURCE_DIR}/gpu.cu -o ${program}
    DEPENDS gpu.cu ${PROJECT_SOURCE_DIR}/include/isomem/endpoint.h emulator_compiler VERBATIM)
  add_custom_target(build_endpoint_gpu ALL DEPENDS ${program})
  add_dependencies(build_endpoint_gpu emulator)
  isomem_add_test(endpoint_gpu.emulated COMMAND ${program})
endif()
