# bench/workloads links the same search.c, and tests/workloads runs the program.
add_library(work_queue_search STATIC search.c)
target_link_libraries(work_queue_search PRIVATE workload_arithmetic)
add_executable(work_queue main.c)
target_link_libraries(work_queue PRIVATE work_queue_search isomem)
