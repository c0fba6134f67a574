isomem_aclshmem_example(udma_demo udma_demo.c)
