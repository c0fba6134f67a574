# What can be tested with no GPU. docs/gpu.md says what that proves.
add_executable(cuda_ring ring.c)
target_include_directories(cuda_ring PRIVATE ../support ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(cuda_ring PRIVATE Threads::Threads)
foreach(seed 1 2 3)
  isomem_add_test(cuda_ring.${seed} COMMAND cuda_ring ${seed} LABELS threads)
endforeach()

isomem_add_test(cuda_report
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/report ${PROJECT_SOURCE_DIR}/scripts/test-gpu)

add_subdirectory(emulated)

if(CMAKE_CXX_COMPILER)
  add_executable(cuda_logic logic.cpp)
  target_include_directories(cuda_logic PRIVATE ${PROJECT_SOURCE_DIR}/include
                             ${PROJECT_SOURCE_DIR}/emulator/include)
  target_compile_options(cuda_logic PRIVATE -O1 -Wno-unknown-pragmas)
  isomem_add_test(cuda_logic COMMAND cuda_logic)
endif()

if(isomem_cuda_headers)
  isomem_cmocka_test(cuda_no_driver SOURCES no_driver.c)
endif()

if(NOT isomem_nvcc)
  return()
endif()

if(ISOMEM_ACLSHMEM AND CMAKE_CXX_COMPILER)
  add_executable(cpu_one_source gpu/one_source.cpp)
  target_link_libraries(cpu_one_source PRIVATE isomem)
  isomem_add_test(cpu_one_source COMMAND oshrun -np 3 $<TARGET_FILE:cpu_one_source>)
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
