isomem_cmocka_test(released SOURCES released.c)
target_include_directories(released PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(released PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(released PRIVATE LISTS="${CMAKE_CURRENT_SOURCE_DIR}"
  LIBRARY="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libisomem.so.0" WITH_ACLSHMEM=$<BOOL:${ISOMEM_ACLSHMEM}>)
add_dependencies(released oshrun oshinfo)
