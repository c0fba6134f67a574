if(NOT isomem_nvcc)
  return()
endif()
add_executable(cuda_bench)
isomem_cuda_source(cuda_bench bench.cu)
target_link_libraries(cuda_bench PRIVATE ${CMAKE_DL_LIBS})

add_executable(cuda_bench_streams)
isomem_cuda_source(cuda_bench_streams streams.cu)

# The peers are built only on request, so that trouble with one stops nothing else.
set(ISOMEM_NCCL "" CACHE PATH "An installed NCCL 2, for cuda_bench_streams to run beside")
if(ISOMEM_NCCL)
  set(program ${CMAKE_CURRENT_BINARY_DIR}/streams_beside_nccl)
  isomem_run_nvcc(${program} streams.cu ${isomem_cuda_targets} -DWITH_NCCL -I${ISOMEM_NCCL}/include
                  -L${ISOMEM_NCCL}/lib -L${CMAKE_LIBRARY_OUTPUT_DIRECTORY} -lisomem -l:libnccl.so.2
                  -Xlinker=-rpath=${ISOMEM_NCCL}/lib:${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  add_custom_target(cuda_bench_nccl DEPENDS ${program})
  add_dependencies(cuda_bench_nccl isomem)
endif()

set(ISOMEM_NVSHMEM "" CACHE PATH "An installed NVSHMEM 3, for cuda_bench to run beside")
if(ISOMEM_NVSHMEM)
  set(module ${CMAKE_CURRENT_BINARY_DIR}/nvshmem.so)
  set(flags -rdc=true)
  foreach(architecture ${ISOMEM_CUDA_ARCHITECTURES})
    list(APPEND flags -gencode=arch=compute_${architecture},code=sm_${architecture})
  endforeach()
  isomem_run_nvcc(${module} nvshmem.cu -shared ${flags} -isystem ${ISOMEM_NVSHMEM}/include
                  -L${ISOMEM_NVSHMEM}/lib -lnvshmem_device -l:libnvshmem_host.so.3
                  -Xlinker=-rpath=${ISOMEM_NVSHMEM}/lib)
  add_custom_target(cuda_bench_nvshmem DEPENDS ${module})
endif()
