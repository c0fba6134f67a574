# A module that src/base/plugin.c loads as NAME. Its target is plugin_NAME.
function(isomem_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_library(plugin_${name} MODULE ${arg_SOURCES})
  target_link_libraries(plugin_${name} PRIVATE isomem_internal ${arg_LIBRARIES})
  set_target_properties(plugin_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} C_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/isomem
    INSTALL_RPATH "" INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(isomem plugin_${name})
  install(TARGETS plugin_${name} DESTINATION ${CMAKE_INSTALL_LIBDIR}/isomem)
endfunction()

isomem_add_subfolders()
