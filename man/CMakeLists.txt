# The manual pages. Those of the commands are written here, and those of the calls are made by
# Doxygen from the headers' comments.
file(GLOB commands CONFIGURE_DEPENDS *.1)
install(FILES ${commands} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

# A wheel has no manual pages, and a project that fetches isomem needs none.
if(SKBUILD OR NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()
find_program(ISOMEM_DOXYGEN doxygen)
if(NOT ISOMEM_DOXYGEN)
  message(STATUS "The manual pages of the calls are left out, because doxygen is not installed")
  return()
endif()

set(include ${PROJECT_SOURCE_DIR}/include)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${include} ${include}/*)
if(NOT ISOMEM_ACLSHMEM)
  list(FILTER headers EXCLUDE REGEX "(^|/)(acl|ccu)")
endif()
list(TRANSFORM headers PREPEND ${include}/ OUTPUT_VARIABLE paths)
set(pages ${PROJECT_BINARY_DIR}/share/man/man3)
set(work ${CMAKE_CURRENT_BINARY_DIR}/doxygen)
add_custom_command(OUTPUT ${work}/done
  COMMAND ${CMAKE_COMMAND} -DOUT=${pages} -DWORK=${work} -DINCLUDE=${include} "-DHEADERS=${headers}"
          -DCOMPILER=${CMAKE_C_COMPILER} -DDOXYGEN=${ISOMEM_DOXYGEN} -DVERSION=${PROJECT_VERSION}
          -DWERROR=$<IF:$<BOOL:${ISOMEM_WERROR}>,YES,NO> -P ${CMAKE_CURRENT_SOURCE_DIR}/pages.cmake
  DEPENDS ${paths} Doxyfile layout.xml names.awk pages.cmake
  COMMENT "Making the manual pages of the calls" VERBATIM)
add_custom_target(manual_pages ALL DEPENDS ${work}/done)
install(DIRECTORY ${pages} DESTINATION ${CMAKE_INSTALL_MANDIR} MESSAGE_NEVER)
