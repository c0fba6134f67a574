# The GPU tests and examples on the emulated GPU, and the emulator's own tests.
if(NOT TARGET emulator)
  get_property(missing GLOBAL PROPERTY isomem_no_emulator)
  isomem_add_test(emulated COMMAND sh -c "echo 'The emulated GPU is left out: ${missing}' && exit 77")
  return()
endif()

# Each way for PEs not to be mapped: its count of PEs, and its settings.
set(layout_network 2 ISOMEM_NODE_SIZE=1)
set(layout_machines 4 ISOMEM_NODE_SIZE=2)
set(layout_four_machines 4 ISOMEM_NODE_SIZE=1 ISOMEM_TEST_SHUFFLE=1 ISOMEM_CHECK=off)
set(layout_no_peer_access 2 EMULATED_GPU_LINK=none ISOMEM_CHECK=off)
set(layout_no_atomics 2 EMULATED_GPU_LINK=pcie ISOMEM_CHECK=off)

# These run only in `make test-emulated`.
set(long_tests "collectives.(four_machines|no_peer_access)")

# As isomem_gpu_test(), and under the checker unless the environment says otherwise.
function(emulated_test name pes program)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" "ENVIRONMENT")
  if(name MATCHES "^emulated_(${long_tests})$")
    set(only CONFIGURATIONS long)
  endif()
  isomem_add_test(${name}
    COMMAND oshrun -np ${pes} ${CMAKE_CURRENT_BINARY_DIR}/${program} ${arg_UNPARSED_ARGUMENTS} ${only}
    ENVIRONMENT ISOMEM_CHECK=on ${arg_ENVIRONMENT})
endfunction()

# The other arguments are counts of PEs on one machine, or layouts. ARGUMENTS go to the program.
function(emulated_tests program)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ARGUMENTS")
  foreach(layout ${arg_UNPARSED_ARGUMENTS})
    set(settings ${layout_${layout}} ${layout})
    list(POP_FRONT settings pes)
    list(REMOVE_ITEM settings ${layout})
    emulated_test(${program}.${layout} ${pes} ${program} ${arg_ARGUMENTS} ENVIRONMENT ${settings})
  endforeach()
endfunction()

# ---- Programs in C, which the sanitizers can follow ----

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_custom_target(emulated_programs ALL)
isomem_cmocka_test(emulated_host SOURCES host.c)
add_executable(emulated_host_calls host_calls.c)
foreach(program emulated_host emulated_host_calls)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/emulator/include)
  target_link_libraries(${program} PRIVATE test_support isomem isomem_emulator)
  add_dependencies(${program} emulator)
  add_dependencies(emulated_programs ${program})
endforeach()
emulated_tests(emulated_host_calls 2 network four_machines no_peer_access no_atomics)

if(ISOMEM_SANITIZE)
  return()
endif()

# ---- Programs in CUDA ----

set(emulate ${CMAKE_COMMAND} -E env SHMEM_CLANG=${ISOMEM_CLANG} $<TARGET_FILE:oshcxx> --emulate)
file(GLOB_RECURSE headers ${PROJECT_SOURCE_DIR}/include/* ${PROJECT_SOURCE_DIR}/emulator/include/*)

# Builds a file as a user would. The other arguments go to the compiler.
function(emulated_program name source)
  get_filename_component(source ${source} ABSOLUTE)
  set(file ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_custom_command(OUTPUT ${file}
    COMMAND ${emulate} -Wall -Wextra $<$<BOOL:${ISOMEM_WERROR}>:-Werror> ${ARGN} -x cu ${source} -o ${file}
    DEPENDS ${source} ../gpu/support.cuh ${headers} emulator_compiler COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(build_${name} DEPENDS ${file})
  add_dependencies(build_${name} emulator)
  add_dependencies(emulated_programs build_${name})
endfunction()

function(emulated_example name source)
  emulated_program(emulated_${name} ${source})
  emulated_tests(emulated_${name} 1 2 4 network machines)
endfunction()

# ---- The emulator ----

emulated_program(emulated_language language.cu -ffp-contract=off
                 -G -Xptxas -v --use_fast_math --gpu-architecture=sm_80 -ccbin g++)
emulated_tests(emulated_language 1)
isomem_add_test(emulated_language.unchecked COMMAND ${CMAKE_CURRENT_BINARY_DIR}/emulated_language)
isomem_add_test(emulated_outside COMMAND ${emulate} -c ${CMAKE_CURRENT_SOURCE_DIR}/outside.cu)
set_property(TEST emulated_outside PROPERTY PASS_REGULAR_EXPRESSION
             "outside.cu:2: the instruction cp.async.wait_all is outside")
isomem_add_test(emulated_toolkit COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/toolkit $<TARGET_FILE:oshcxx>
                ENVIRONMENT SHMEM_CLANG=${ISOMEM_CLANG})

emulated_program(emulated_planted planted.cu)
function(planted words)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "ENVIRONMENT")
  foreach(case ${arg_UNPARSED_ARGUMENTS})
    isomem_add_test(emulated_planted.${case} ENVIRONMENT ${arg_ENVIRONMENT}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/named $<TARGET_FILE:oshrun>
              ${CMAKE_CURRENT_BINARY_DIR}/emulated_planted ${case} "${words}")
  endforeach()
endfunction()
planted("put __syncthreads()" no_syncthreads no_syncwarp other_warp)
planted("scope is too narrow to include" block_atomic device_atomic)
planted("the fence after the wait" no_acquire narrow_acquire)
planted("order streams with an event" plain_add no_release block_fence relaxed_flag no_grid_sync
        streams no_stream_wait late_memset)
planted("put a barrier between them" narrow_release early_signal no_wait one_waits no_fence reuse
        early_get same_dest peer_memset)
planted("the proxy, for another PE" proxy_no_fence ENVIRONMENT ISOMEM_NODE_SIZE=1)
isomem_add_test(emulated_planted.stripped
  COMMAND sh -c "strip -o \"$1.stripped\" \"$1\" && \"$0\" -np 2 --check \"$1.stripped\" late_memset"
          $<TARGET_FILE:oshrun> ${CMAKE_CURRENT_BINARY_DIR}/emulated_planted)
set_property(TEST emulated_planted.stripped PROPERTY PASS_REGULAR_EXPRESSION
             "host code with no line information .cudaMemset.")
planted("past the end of their object" put_overrun heap_overrun freed)
planted("past the end of an allocation of 256 bytes" malloc_overrun)
planted("outside a shared array of 256 bytes" shared_overrun)
planted("is not memory that the GPU reaches" host_pointer)
planted("is not aligned" misaligned)
planted("wait for each other" divergent)
planted("which stays 0" both_wait)
planted("find no room" not_resident)
planted("loading a kernel at its first use" lazy_loading)
planted("freeing memory waits" free_waits)
planted("whose connection it shares" one_connection ENVIRONMENT CUDA_DEVICE_MAX_CONNECTIONS=1)
planted("find no room" full_grid ENVIRONMENT ISOMEM_NODE_SIZE=1)

# ---- The library ----

emulated_test(emulated_full_gpu 2 emulated_planted full_grid
              ENVIRONMENT ISOMEM_NODE_SIZE=1 ISOMEM_CUDA_TIMEOUT=0.5)
set_property(TEST emulated_full_gpu PROPERTY PASS_REGULAR_EXPRESSION "do so with shmemx::test")

set(examples ${PROJECT_SOURCE_DIR}/examples/cuda)
emulated_example(allgather ${examples}/allgather.cu)
emulated_example(moe ${examples}/moe.cu)

emulated_program(emulated_late ../gpu/late.cu -shared -fPIC)
emulated_program(emulated_kernels ../gpu/kernels.cu -O1
                 "-DLATE_LIBRARY=\"${CMAKE_CURRENT_BINARY_DIR}/emulated_late\"")
emulated_tests(emulated_kernels 1 2 4 network machines four_machines no_peer_access no_atomics
               ARGUMENTS 70001)
# With copies that are larger than a ring.
emulated_test(emulated_kernels.bulk 2 emulated_kernels ENVIRONMENT ISOMEM_NODE_SIZE=1 ISOMEM_CHECK=off)

emulated_program(emulated_collectives ../gpu/collectives.cu -O1)
emulated_tests(emulated_collectives 1 2 3 4 network machines four_machines no_peer_access)
include(../gpu/collectives.cmake)
add_collective_mistake_tests(emulated_test emulated_collectives)

emulated_program(emulated_experts ../gpu/moe.cu -O1)
emulated_tests(emulated_experts 1 3 network no_peer_access)
emulated_test(emulated_experts.ragged 5 emulated_experts ENVIRONMENT ISOMEM_NODE_SIZE=3)
emulated_test(emulated_experts.graphs 3 emulated_experts 3 ENVIRONMENT ISOMEM_NODE_SIZE=2)
include(../gpu/moe.cmake)
add_moe_mistake_tests(emulated_test emulated_experts)

emulated_program(emulated_queue ../gpu/queue.cu -O1)
emulated_tests(emulated_queue 1 3 machines)

emulated_program(emulated_order ../gpu/order.cu)
emulated_test(emulated_order 2 emulated_order 200)
emulated_test(emulated_order.network 2 emulated_order 200 ENVIRONMENT ISOMEM_NODE_SIZE=1)

emulated_program(emulated_capture ../gpu/capture.cu)
emulated_tests(emulated_capture network)

emulated_program(emulated_torn torn.cu)
emulated_tests(emulated_torn 1)

emulated_program(emulated_hazards ../gpu/hazards.cu)
include(../gpu/hazards.cmake)
add_hazard_tests(emulated_test emulated_hazards)

emulated_program(emulated_endings ../gpu/endings.cu)
include(../gpu/endings.cmake)
add_ending_tests(emulated_test emulated_endings)

if(ISOMEM_ACLSHMEM)
  emulated_example(udma_atomic_add ${examples}/udma_atomic_add.cu)
  emulated_example(rma_d2h_demo ${examples}/../rma_d2h_demo/rma_d2h_demo.cpp)
  emulated_example(one_source ../gpu/one_source.cpp)

  emulated_program(emulated_fenced fenced.cu)
  emulated_tests(emulated_fenced 2 network)
  add_test(NAME emulated_fences CONFIGURATIONS long
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fences ${PROJECT_BINARY_DIR}/bin
                   ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})
  set_tests_properties(emulated_fences PROPERTIES TIMEOUT 300 ENVIRONMENT SHMEM_CLANG=${ISOMEM_CLANG})

  emulated_program(libisomem_perftest_cuda.so ${PROJECT_SOURCE_DIR}/cmd/perftest/kernels_cuda.cu
                   -shared -fPIC)
  isomem_cmocka_test(emulated_perftest SOURCES perftest.c)
  target_compile_definitions(emulated_perftest PRIVATE FOLDER="${CMAKE_CURRENT_BINARY_DIR}"
                             EMULATOR="$<TARGET_FILE:isomem_emulator>")
  add_dependencies(emulated_perftest build_libisomem_perftest_cuda.so isomem_perftest)
  add_dependencies(emulated_programs emulated_perftest)

  emulated_program(emulated_mistakes ../gpu/mistakes.cu)
  include(../gpu/mistakes.cmake)
  add_mistake_tests(emulated_test emulated_mistakes)
endif()
