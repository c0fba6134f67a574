if(isomem_nvcc)
  add_executable(cuda_bench)
  isomem_cuda_source(cuda_bench bench.cu)
endif()
