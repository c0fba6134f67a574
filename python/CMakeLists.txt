# The Python package. In the build folder it is python/isomem, made of links to the sources.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(python_native MODULE ${sources})
target_include_directories(python_native SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
target_compile_definitions(python_native PRIVATE ISOMEM_VERSION="${PROJECT_VERSION}")
target_link_libraries(python_native PRIVATE isomem Threads::Threads)
set(package ${CMAKE_CURRENT_BINARY_DIR}/isomem)
set_target_properties(python_native PROPERTIES
  PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so C_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib")

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS isomem/*)
foreach(path ${modules} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${PROJECT_SOURCE_DIR}/include)
  get_filename_component(name ${path} NAME)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()

file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/_isomem_autoload
     ${CMAKE_CURRENT_BINARY_DIR}/_isomem_autoload SYMBOLIC)

add_custom_target(python_package)
add_dependencies(python_package python_native oshrun oshcc oshcxx oshinfo)
foreach(part cuda_step emulator)
  if(TARGET ${part})
    add_dependencies(python_package ${part})
  endif()
endforeach()

if(NOT SKBUILD)
  return()
endif()

# In a wheel the package's folder has the layout of an installation. A wheel holds no links, so
# libisomem.so is a linker script.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME python)
install(TARGETS python_native DESTINATION isomem)
install(TARGETS oshrun oshcc oshcxx oshinfo DESTINATION isomem/bin)
install(TARGETS isomem_race DESTINATION isomem/lib)
install(PROGRAMS $<TARGET_FILE:isomem> DESTINATION isomem/lib
        RENAME $<TARGET_SONAME_FILE_NAME:isomem>)
file(GENERATE OUTPUT libisomem.so CONTENT "INPUT($<TARGET_SONAME_FILE_NAME:isomem>)\n")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/libisomem.so DESTINATION isomem/lib)
install(DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/isomem DESTINATION isomem/lib
        USE_SOURCE_PERMISSIONS PATTERN include EXCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION isomem)
if(TARGET emulator)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/emulator/include DESTINATION isomem/lib/isomem/emulator)
endif()
# An entry point cannot have "+" in its name, so this command is a script. The installer puts its
# own Python into the first line.
file(GENERATE OUTPUT oshc++ CONTENT "#!python\nfrom isomem._commands import oshcxx\n\noshcxx()\n")
install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/oshc++ DESTINATION ${SKBUILD_SCRIPTS_DIR})
