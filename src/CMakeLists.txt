# What code that sees the library's internals is compiled with.
add_library(isomem_internal INTERFACE)
target_include_directories(isomem_internal INTERFACE . ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(isomem_internal INTERFACE _GNU_SOURCE ISOMEM_VERSION="${PROJECT_VERSION}")
target_link_libraries(isomem_internal INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

# A folder includes only those before it. tests/layers.cmake reads this list.
set(layers base boot membership memory local transport endpoint core message team collective collective/algorithms checkpoint experts queue kernel gpu check profile runtime front/common)
set(fronts front/openshmem)
if(ISOMEM_ACLSHMEM)
  list(APPEND fronts front/aclshmem front/ccu)
endif()

# gcc would clear small records with a string instruction, whose start takes longer than a put.
if(CMAKE_C_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(clear_by_stores -mmemset-strategy=vector_loop:512:noalign,libcall:-1:noalign)
endif()

function(isomem_objects name)
  list(TRANSFORM ARGN APPEND /*.c)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PUBLIC isomem_internal)
  target_compile_options(${name} PRIVATE -fopenmp-simd -fno-plt ${clear_by_stores}
                                         $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
endfunction()

isomem_objects(isomem_layers ${layers})
isomem_objects(isomem_fronts ${fronts})
set_source_files_properties(base/plugin.c PROPERTIES COMPILE_DEFINITIONS
  "INSTALL_PREFIX=\"${CMAKE_INSTALL_PREFIX}\";PLUGIN_FOLDER=\"${CMAKE_INSTALL_LIBDIR}/isomem\"")
# A reduction must give the same bits on every processor, and its choices must vectorise.
set_source_files_properties(collective/reducer.c experts/sum.c PROPERTIES COMPILE_OPTIONS
  "-ffp-contract=off;-fno-trapping-math")
set(objects $<TARGET_OBJECTS:isomem_layers> $<TARGET_OBJECTS:isomem_fronts>)

# For the commands and the unit tests, which take only the pieces that they use.
add_library(isomem_parts STATIC $<TARGET_OBJECTS:isomem_layers>)
target_link_libraries(isomem_parts PUBLIC isomem_internal)
set_target_properties(isomem_parts PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# nodelete: the program's variables, exit handler and threads depend on it once it is loaded.
# initfirst and _Fork: see base/process.c. No constructor can read the environment.
add_library(isomem SHARED ${objects})
# The compiler's helpers are copied in, so that the library needs only libc.
target_link_options(isomem PRIVATE -static-libgcc "LINKER:-z,nodelete" "LINKER:-z,initfirst"
                    "LINKER:--defsym=_Fork=process_bare_fork"
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
# What copies the globals for a forked child runs while ThreadSanitizer holds its own locks. It is
# registered before the library's constructors, the first of which starts the sanitizer.
if(ISOMEM_SANITIZE MATCHES thread)
  set_source_files_properties(base/descriptor.c base/hash.c base/process.c memory/globals.c
    memory/globals_fork.c memory/memfd.c
    PROPERTIES COMPILE_OPTIONS "-fno-sanitize=thread;-DSTAGES_ARE_INSTRUMENTED")
  target_link_options(isomem PRIVATE "LINKER:-init,process_register")
endif()
# Programs hold inline code and the layouts that it reads. So each release raises SOVERSION, and a
# program that was built with another fails to load.
set_target_properties(isomem PROPERTIES SOVERSION 1
                                        LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# One object with its internal names made local, so that they cannot clash with a program's.
add_custom_command(OUTPUT isomem_all.o
  COMMAND ${CMAKE_LINKER} -r -o isomem_all.o ${objects}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden isomem_all.o
  DEPENDS isomem_layers isomem_fronts ${objects} COMMAND_EXPAND_LISTS VERBATIM)
add_library(isomem_static STATIC isomem_all.o)
set_target_properties(isomem_static PROPERTIES OUTPUT_NAME isomem EXPORT_NAME static
                                               LINKER_LANGUAGE C)

foreach(library isomem isomem_static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
add_library(isomem::isomem ALIAS isomem)
add_library(isomem::static ALIAS isomem_static)
