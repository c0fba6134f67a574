if(NOT isomem_cuda_headers)
  return()
endif()

isomem_plugin(cuda SOURCES driver.c LIBRARIES CUDA::cuda_driver)
# The toolkit's libcuda only serves linking.
set_target_properties(plugin_cuda PROPERTIES SKIP_BUILD_RPATH ON INSTALL_RPATH_USE_LINK_PATH OFF)

# A file beside the plugin, so that building only the library never runs nvcc.
if(isomem_nvcc)
  set(fatbin ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/isomem/cuda.fatbin)
  file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/isomem)
  isomem_run_nvcc(${fatbin} step.cu -fatbin -I${PROJECT_SOURCE_DIR}/src ${isomem_cuda_targets})
  add_custom_target(cuda_step ALL DEPENDS ${fatbin})
  add_dependencies(gpu_programs cuda_step)
  install(FILES ${fatbin} DESTINATION ${CMAKE_INSTALL_LIBDIR}/isomem)
endif()
