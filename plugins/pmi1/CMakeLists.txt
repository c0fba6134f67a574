# This is a program, and no module, but the library finds it as it finds those.
add_executable(pmi1_keeper keeper.c)
target_compile_definitions(pmi1_keeper PRIVATE _GNU_SOURCE)
set_target_properties(pmi1_keeper PROPERTIES OUTPUT_NAME pmi1-keeper INSTALL_RPATH ""
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/isomem)
add_dependencies(isomem pmi1_keeper)
install(TARGETS pmi1_keeper DESTINATION ${CMAKE_INSTALL_LIBDIR}/isomem)
