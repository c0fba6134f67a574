# The installation. Nothing in it names its own place, so it can be moved.
include(CMakePackageConfigHelpers)

install(TARGETS isomem isomem_static EXPORT isomem)
if(NOT ISOMEM_ACLSHMEM)
  set(left_out REGEX "/include/(isomem/)?(acl|ccu|hcomm)[^/]*$" EXCLUDE)
endif()
install(DIRECTORY include/ TYPE INCLUDE ${left_out})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/isomem)
install(EXPORT isomem NAMESPACE isomem:: FILE isomem-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(isomem-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/isomem-config.cmake ${PROJECT_BINARY_DIR}/isomem-config-version.cmake
        DESTINATION ${package_folder})

function(isomem_pkg_config prefix file)
  configure_file(cmake/isomem.pc.in ${file} @ONLY)
endfunction()

file(RELATIVE_PATH up /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
string(REGEX REPLACE "/$" "" up ${up})
isomem_pkg_config("\${pcfiledir}/${up}" ${CMAKE_INSTALL_LIBDIR}/pkgconfig/isomem.pc)
install(FILES ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR}/pkgconfig/isomem.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# The manual, to which the manual pages and the messages refer.
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC USE_SOURCE_PERMISSIONS
        REGEX "/(output|__pycache__)$" EXCLUDE)

# Open MPI owns /usr/bin/oshcc and its like, so the package keeps to a folder of its own.
set(CPACK_PACKAGING_INSTALL_PREFIX /opt/isomem)
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The isomem project")
set(CPACK_PACKAGE_DESCRIPTION "OpenSHMEM 1.6, with its compiler wrappers and launcher.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler, libc6-dev")
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/deb-depends.cmake
    ${PROJECT_SOURCE_DIR}/cmake/deb-links.cmake)
set(CPACK_ISOMEM_PKG_CONFIG ${PROJECT_BINARY_DIR}/deb/isomem.pc)
isomem_pkg_config(${CPACK_PACKAGING_INSTALL_PREFIX} ${CPACK_ISOMEM_PKG_CONFIG})
include(CPack)
