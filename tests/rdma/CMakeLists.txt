# These need an RDMA device or two NUMA nodes, and skip without. `make test-rdma` builds the target
# rdma_tests, and runs this folder in an emulated machine that has both.
isomem_cmocka_test(rdma_numa SOURCES numa.c)

add_custom_target(rdma_tests DEPENDS oshrun rdma_numa)
if(TARGET plugin_ucx)
  add_dependencies(rdma_tests plugin_ucx)
endif()
