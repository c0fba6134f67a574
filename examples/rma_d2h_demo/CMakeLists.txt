# examples/cuda builds the same file for a GPU.
if(CMAKE_CXX_COMPILER)
  isomem_aclshmem_example(rma_d2h_demo rma_d2h_demo.cpp)
endif()
