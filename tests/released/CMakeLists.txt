isomem_cmocka_test(released SOURCES released.c)
if(ISOMEM_SANITIZE)
  set(sanitize -fsanitize=${ISOMEM_SANITIZE})
endif()
target_compile_definitions(released PRIVATE SOURCES="${CMAKE_CURRENT_SOURCE_DIR}"
  OUTPUT="${CMAKE_CURRENT_BINARY_DIR}" COMPILER="${CMAKE_C_COMPILER}" SANITIZE="${sanitize}"
  LIBRARY="$<TARGET_FILE:isomem>" WITH_ACLSHMEM=$<BOOL:${ISOMEM_ACLSHMEM}>)
add_dependencies(released oshcc oshrun oshinfo)

# The test compiles this itself. This target only makes it known to the linter.
add_library(released_manual OBJECT EXCLUDE_FROM_ALL manual.c)
target_link_libraries(released_manual PRIVATE isomem)
