isomem_cmocka_test(turns SOURCES turns.c)
target_compile_definitions(turns PRIVATE TURNS="${PROJECT_SOURCE_DIR}/bench/turns"
                           PROGRAMS="$<TARGET_FILE_DIR:peerbench>" OSHRUN="$<TARGET_FILE:oshrun>")
foreach(name peerbench collbench habitbench)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/bench/${name}.c)
  target_link_libraries(${name} PRIVATE isomem)
  add_dependencies(turns ${name})
endforeach()
