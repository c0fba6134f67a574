add_library(command_words OBJECT words.c)
target_include_directories(command_words PUBLIC .)
target_link_libraries(command_words PRIVATE isomem_parts)

file(GLOB oshrun_sources CONFIGURE_DEPENDS oshrun/*.c)
add_executable(oshrun ${oshrun_sources})
target_link_libraries(oshrun PRIVATE util) # openpty(), before glibc 2.34
option(ISOMEM_HWLOC "Let oshrun bind PEs to cores, if hwloc is installed" ON)
if(PkgConfig_FOUND AND ISOMEM_HWLOC)
  pkg_check_modules(HWLOC QUIET IMPORTED_TARGET hwloc>=2.5)
endif()
if(HWLOC_FOUND AND ISOMEM_HWLOC)
  target_link_libraries(oshrun PRIVATE PkgConfig::HWLOC)
  target_compile_definitions(oshrun PRIVATE HAVE_HWLOC)
else()
  message(STATUS "isomem: no hwloc, so oshrun will not bind PEs to cores")
endif()

add_executable(oshcc oshcc.c)
add_executable(oshcxx oshcc.c)
set_target_properties(oshcxx PROPERTIES OUTPUT_NAME oshc++)
target_compile_definitions(oshcxx PRIVATE FOR_CXX)
set_source_files_properties(oshcc.c PROPERTIES COMPILE_DEFINITIONS
  "INCLUDE_FROM_BIN=\"../include\";LIB_FROM_BIN=\"../${CMAKE_INSTALL_LIBDIR}\"")

# Other names of oshc++. They are installed before oshcc, which so wins where letter case is ignored.
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
foreach(name oshCC oshcxx)
  set(link ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name})
  if(NOT EXISTS ${link})
    file(CREATE_LINK oshc++ ${link} SYMBOLIC)
  endif()
  file(CREATE_LINK oshc++.1 ${CMAKE_CURRENT_BINARY_DIR}/${name}.1 SYMBOLIC)
  install(FILES ${link} TYPE BIN)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endforeach()

add_executable(oshinfo oshinfo.c)

foreach(command oshrun oshcc oshcxx oshinfo)
  target_link_libraries(${command} PRIVATE command_words isomem_parts)
  add_executable(isomem::${command} ALIAS ${command})
endforeach()
install(TARGETS oshrun oshcc oshcxx oshinfo EXPORT isomem)

if(ISOMEM_ACLSHMEM)
  add_subdirectory(perftest)
endif()
