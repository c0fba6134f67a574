# bench/workloads links the same product.c, and tests/workloads runs the program.
add_library(matmul_allreduce_product STATIC product.c)
target_link_libraries(matmul_allreduce_product PRIVATE workload_arithmetic)
add_executable(matmul_allreduce main.c)
target_link_libraries(matmul_allreduce PRIVATE matmul_allreduce_product isomem)
