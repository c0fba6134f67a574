add_executable(oshrun oshrun/main.c oshrun/options.c oshrun/binding.c oshrun/relay.c oshrun/spawn.c)
if(PkgConfig_FOUND)
  pkg_check_modules(HWLOC QUIET IMPORTED_TARGET hwloc>=2.5)
endif()
if(HWLOC_FOUND)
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

add_executable(oshinfo oshinfo.c)

foreach(command oshrun oshcc oshcxx oshinfo)
  target_link_libraries(${command} PRIVATE isomem_parts)
  add_executable(isomem::${command} ALIAS ${command})
endforeach()
install(TARGETS oshrun oshcc oshcxx oshinfo EXPORT isomem)

if(ISOMEM_ACLSHMEM)
  add_subdirectory(perftest)
endif()
