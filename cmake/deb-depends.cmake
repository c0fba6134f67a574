# Run by CPack on the staged package: finds the packages that its binaries need. CPack's own search
# starts two processes for each file, which takes minutes with thousands of manual pages.
set(root ${CPACK_TEMPORARY_DIRECTORY})
set(prefix ${root}${CPACK_PACKAGING_INSTALL_PREFIX})
file(GLOB_RECURSE files ${prefix}/bin/* ${prefix}/lib*/*)

# dpkg-shlibdeps wants a control file, resolves $ORIGIN from the folder DEBIAN, and skips scripts.
file(WRITE ${root}/debian/control "")
file(MAKE_DIRECTORY ${root}/DEBIAN)
execute_process(COMMAND dpkg-shlibdeps --ignore-missing-info ${CPACK_ISOMEM_SHLIBDEPS_FLAGS} -O
                        ${files} WORKING_DIRECTORY ${root}
                OUTPUT_VARIABLE found ERROR_VARIABLE errors OUTPUT_STRIP_TRAILING_WHITESPACE)
file(REMOVE_RECURSE ${root}/debian ${root}/DEBIAN)
if(NOT found MATCHES "^shlibs:Depends=(.+)")
  message(FATAL_ERROR "dpkg-shlibdeps, of the package dpkg-dev, found no dependencies: ${errors}")
endif()
set(CPACK_DEBIAN_PACKAGE_DEPENDS ${CMAKE_MATCH_1})
