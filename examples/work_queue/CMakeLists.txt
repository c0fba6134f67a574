# bench/workloads links the same library, and tests/workloads runs the program.
add_library(work_queue_traversal STATIC edge_list.c graph.c pagerank.c search.c traversal.c)
target_link_libraries(work_queue_traversal PRIVATE workload_arithmetic)
add_executable(work_queue main.c)
target_link_libraries(work_queue PRIVATE work_queue_traversal isomem)
