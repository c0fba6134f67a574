# The tests for a real GPU, which need no cmocka. The folder above runs them on a simulated one too.
if(NOT isomem_nvcc)
  return()
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(gpu_late MODULE)
isomem_cuda_source(gpu_late late.cu)

add_executable(gpu_kernels)
isomem_cuda_source(gpu_kernels kernels.cu "-DLATE_LIBRARY=\"${CMAKE_CURRENT_BINARY_DIR}/libgpu_late.so\"")
add_dependencies(gpu_kernels gpu_late)
foreach(pes 1 2 4)
  isomem_gpu_test(gpu_kernels.${pes} ${pes} gpu_kernels)
endforeach()

add_executable(gpu_order)
isomem_cuda_source(gpu_order order.cu)
isomem_gpu_test(gpu_order 2 gpu_order 1000000)

if(ISOMEM_ACLSHMEM)
  add_executable(gpu_one_source)
  isomem_cuda_source(gpu_one_source one_source.cpp)
  isomem_gpu_test(gpu_one_source.2 2 gpu_one_source)
  isomem_gpu_test(gpu_one_source.4 4 gpu_one_source)

  add_executable(gpu_mistakes)
  isomem_cuda_source(gpu_mistakes mistakes.cu)
  include(mistakes.cmake)
  add_mistake_tests(isomem_gpu_test gpu_mistakes)
endif()
