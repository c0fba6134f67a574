# What can be tested with no GPU. docs/gpu.md says what that proves.
add_executable(cuda_ring ring.c)
target_include_directories(cuda_ring PRIVATE ../support ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(cuda_ring PRIVATE Threads::Threads)
foreach(seed 1 2 3)
  isomem_add_test(cuda_ring.${seed} COMMAND cuda_ring ${seed} LABELS threads)
endforeach()

add_subdirectory(emulated)

if(NOT isomem_cuda_headers OR NOT CMAKE_CXX_COMPILER)
  return()
endif()
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/sim)
set(sim_path LD_LIBRARY_PATH=${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

add_library(sim_cuda SHARED sim/driver.cpp sim/kernel.cpp sim/streams.cpp)
set_target_properties(sim_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_include_directories(sim_cuda PUBLIC sim ${PROJECT_SOURCE_DIR}/include
                           PRIVATE ${PROJECT_SOURCE_DIR}/plugins/cuda ${PROJECT_SOURCE_DIR}/src)
target_include_directories(sim_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(sim_cuda PUBLIC -O1 -Wno-unknown-pragmas)
target_link_libraries(sim_cuda PUBLIC Threads::Threads)

isomem_cmocka_test(cuda_host SOURCES host.c)
add_dependencies(cuda_host sim_cuda)
target_compile_definitions(cuda_host PRIVATE SIM_PATH="${sim_path}")

# As isomem_gpu_test(), on two simulated GPUs.
function(sim_test name pes program)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "" "ENVIRONMENT")
  isomem_add_test(${name}
    COMMAND oshrun -np ${pes} $<TARGET_FILE:${program}> ${arg_UNPARSED_ARGUMENTS}
    ENVIRONMENT ${sim_path} SIM_GPUS=2 ${arg_ENVIRONMENT})
endfunction()

# Each way for PEs not to be mapped: its count of PEs, and its settings.
set(layout_four_machines 4 ISOMEM_NODE_SIZE=1 ISOMEM_TEST_SHUFFLE=1)
set(layout_no_peer_access 2 SIM_LINK=none)
set(layout_no_atomics 2 SIM_LINK=pcie)
set(layout_checked 3 ISOMEM_NODE_SIZE=2 ISOMEM_CHECK=1)

# The other arguments are counts of PEs on one machine, or layouts.
function(sim_tests program)
  foreach(layout ${ARGN})
    set(settings ${layout_${layout}} ${layout})
    list(POP_FRONT settings pes)
    list(REMOVE_ITEM settings ${layout})
    sim_test(${program}.${layout} ${pes} ${program} ENVIRONMENT ${settings})
  endforeach()
endfunction()

add_executable(cuda_host_calls host_calls.c)
target_link_libraries(cuda_host_calls PRIVATE test_support isomem ${CMAKE_DL_LIBS})
add_dependencies(cuda_host_calls sim_cuda)
sim_tests(cuda_host_calls 2 four_machines no_peer_access no_atomics checked)

add_executable(cuda_logic logic.cpp)
target_link_libraries(cuda_logic PRIVATE sim_cuda)
isomem_add_test(cuda_logic COMMAND cuda_logic)

# The sanitizers cannot follow the coroutines that stand for a block's threads.
if(NOT isomem_nvcc)
  return()
endif()

# Adds a file, as nvcc would, but for the simulated GPU.
function(sim_source target source)
  get_filename_component(source ${source} ABSOLUTE)
  file(CONFIGURE OUTPUT ${target}.cpp CONTENT "#include <cuda_runtime.h>\n#include \"${source}\"\n")
  target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
  target_link_libraries(${target} PRIVATE sim_cuda isomem ${CMAKE_DL_LIBS})
endfunction()

if(ISOMEM_ACLSHMEM)
  add_executable(cpu_one_source gpu/one_source.cpp)
  target_link_libraries(cpu_one_source PRIVATE isomem)
  isomem_add_test(cpu_one_source COMMAND oshrun -np 3 $<TARGET_FILE:cpu_one_source>)

  add_library(sim_perftest MODULE)
  set_target_properties(sim_perftest PROPERTIES OUTPUT_NAME isomem_perftest_cuda)
  sim_source(sim_perftest ${PROJECT_SOURCE_DIR}/cmd/perftest/kernels_cuda.cu)
  isomem_cmocka_test(cuda_perftest SOURCES perftest.c)
  target_compile_definitions(cuda_perftest PRIVATE SIM_PATH="${sim_path}"
                             FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
  add_dependencies(cuda_perftest sim_perftest isomem_perftest)
endif()

if(TARGET CUDA::nvrtc)
  add_executable(cuda_nvrtc nvrtc.c)
  target_link_libraries(cuda_nvrtc PRIVATE test_support CUDA::nvrtc)
  target_compile_definitions(cuda_nvrtc PRIVATE INCLUDE_DIR="${PROJECT_SOURCE_DIR}/include")
  isomem_add_test(cuda_nvrtc COMMAND cuda_nvrtc)
endif()

find_program(ISOMEM_NVDISASM nvdisasm HINTS ${CUDAToolkit_BIN_DIR})
foreach(architecture 80 90)
  isomem_add_test(cuda_instructions.sm_${architecture}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/instructions ${CUDAToolkit_NVCC_EXECUTABLE}
            ${ISOMEM_NVDISASM} sm_${architecture} ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
