# What `oshcc --check` links into a program. It is an archive, so that the hooks are direct calls,
# and only the wrappers that a program needs are taken. It has no state of its own to duplicate.
add_library(isomem_race STATIC accesses.c atomics.c threads.c locks.c gomp.c ompt.c kmp.c
                               statics.c)
target_link_libraries(isomem_race PRIVATE $<BUILD_INTERFACE:isomem_internal>)
target_compile_options(isomem_race PRIVATE -O2 -fno-sanitize=all)
set_target_properties(isomem_race PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_dependencies(isomem isomem_race)
install(TARGETS isomem_race DESTINATION ${CMAKE_INSTALL_LIBDIR})

# The linker's options: one --wrap for each WRAP() in the sources, and the members that nothing in
# the program refers to. The linker wants wrappers for a sanitized libisomem's calls too.
set(options "-Wl,--undefined=isomem_race_threads\n-Wl,--undefined=ompt_start_tool\n")
string(APPEND options "-Wl,--undefined=__wrap_pthread_mutex_lock\n")
foreach(source accesses.c locks.c gomp.c kmp.c statics.c)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(STRINGS ${source} lines REGEX "^WRAP[A-Z_]*\\(")
  string(REGEX MATCHALL "WRAP[A-Z_]*\\([A-Za-z0-9_]+" names "${lines}")
  list(TRANSFORM names REPLACE ".*\\((.*)" "-Wl,--wrap=\\1\n")
  string(APPEND options ${names})
endforeach()
set(options_file ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/isomem/race.options)
file(CONFIGURE OUTPUT ${options_file} CONTENT "${options}")
install(FILES ${options_file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/isomem)
