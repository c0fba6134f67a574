if(CMAKE_CXX_COMPILER)
  isomem_aclshmem_example(tensor_allgather tensor_allgather.cpp)
endif()
