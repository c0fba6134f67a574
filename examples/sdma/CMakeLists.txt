isomem_aclshmem_example(sdma sdma.c)
