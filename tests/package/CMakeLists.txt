# Built here only to be checked by the compiler and the linter.
add_library(package_ring OBJECT consumer/ring.c)
target_link_libraries(package_ring PRIVATE isomem)

# A sanitized library needs sanitized programs, and a cross-built one cannot run its own oshcc.
if(ISOMEM_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

# These two take most of a minute, so they run only with `ctest -C packages`.
set(configuration_of_fetch_content packages)
set(configuration_of_deb packages)
foreach(case wrappers pkg_config cmake_package fetch_content manuals call_pages comments deb)
  isomem_add_test(package.${case} LABELS package CONFIGURATIONS ${configuration_of_${case}}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package.sh ${case} ${PROJECT_BINARY_DIR}
            ${CMAKE_INSTALL_LIBDIR})
endforeach()
# Each install writes the build folder's list of installed files.
get_property(tests DIRECTORY PROPERTY TESTS)
set_tests_properties(${tests} PROPERTIES RESOURCE_LOCK install_manifest)
set_tests_properties(package.fetch_content PROPERTIES TIMEOUT 300)
