if(ISOMEM_ACLSHMEM AND CMAKE_CXX_COMPILER)
  add_executable(ccu_ring_allreduce main.cpp)
  target_link_libraries(ccu_ring_allreduce PRIVATE isomem::isomem)
endif()
