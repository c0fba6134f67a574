# tests/cuda also runs these on the emulated GPU.
if(NOT isomem_nvcc)
  return()
endif()

function(isomem_cuda_example name source)
  add_executable(${name})
  isomem_cuda_source(${name} ${source})
  isomem_gpu_test(${name}.2 2 ${name})
  isomem_gpu_test(${name}.4 4 ${name})
  isomem_gpu_test(${name}.network 2 ${name} ENVIRONMENT ISOMEM_NODE_SIZE=1)
endfunction()

isomem_cuda_example(cuda_allgather allgather.cu)
isomem_cuda_example(cuda_moe moe.cu)
if(ISOMEM_ACLSHMEM)
  isomem_cuda_example(cuda_udma_atomic_add udma_atomic_add.cu)
  isomem_cuda_example(cuda_rma_d2h_demo ../rma_d2h_demo/rma_d2h_demo.cpp)
endif()
