# Run by CPack on the staged package: makes it visible from /usr, under names that are only ours.
# The suffix is how Debian tells mpicc.openmpi from mpicc.mpich.
set(usr ${CPACK_TEMPORARY_DIRECTORY}/usr)
file(MAKE_DIRECTORY ${usr}/bin ${usr}/share/man/man1)
foreach(command oshcc oshc++ oshCC oshcxx oshrun oshinfo)
  file(CREATE_LINK ${CPACK_PACKAGING_INSTALL_PREFIX}/bin/${command}
       ${usr}/bin/${command}.isomem SYMBOLIC)
  file(CREATE_LINK ${CPACK_PACKAGING_INSTALL_PREFIX}/share/man/man1/${command}.1
       ${usr}/share/man/man1/${command}.isomem.1 SYMBOLIC)
endforeach()
# Nobody else has pages for the extensions, so `man` may find those without a change of PATH.
set(pages ${CPACK_PACKAGING_INSTALL_PREFIX}/share/man/man3)
file(GLOB extensions RELATIVE ${CPACK_TEMPORARY_DIRECTORY}${pages}
     ${CPACK_TEMPORARY_DIRECTORY}${pages}/shmemx*)
foreach(page ${extensions})
  file(MAKE_DIRECTORY ${usr}/share/man/man3)
  file(CREATE_LINK ${pages}/${page} ${usr}/share/man/man3/${page}isomem SYMBOLIC)
endforeach()
# Those pages say that the manual is in share/doc, beside share/man.
file(MAKE_DIRECTORY ${usr}/share/doc)
file(CREATE_LINK ${CPACK_PACKAGING_INSTALL_PREFIX}/share/doc/isomem
     ${usr}/share/doc/isomem SYMBOLIC)
file(COPY ${CPACK_ISOMEM_PKG_CONFIG} DESTINATION ${usr}/share/pkgconfig)
