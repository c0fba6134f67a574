# bench/workloads links the same layer.c, and tests/workloads runs the program.
add_library(moe_layer STATIC layer.c)
target_link_libraries(moe_layer PRIVATE workload_arithmetic)
add_executable(moe main.c)
target_link_libraries(moe PRIVATE moe_layer isomem)
