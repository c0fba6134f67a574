# tests/failure runs it.
add_executable(survive survive.c)
target_link_libraries(survive PRIVATE isomem rt)
