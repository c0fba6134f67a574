# The tests link these objects a second time, with a fault put in.
add_library(perftest_objects OBJECT main.c options.c sweep.c verify.c report.c kernels_cpu.c
                                    ../oshrun/binding.c ../oshrun/refuse.c
                                    ${PROJECT_SOURCE_DIR}/src/base/cpus.c)
target_include_directories(perftest_objects PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(perftest_objects PRIVATE _GNU_SOURCE ISOMEM_VERSION="${PROJECT_VERSION}")
target_link_libraries(perftest_objects PUBLIC isomem ${CMAKE_DL_LIBS})
if(HWLOC_FOUND)
  target_link_libraries(perftest_objects PUBLIC PkgConfig::HWLOC)
  target_compile_definitions(perftest_objects PRIVATE HAVE_HWLOC)
endif()

add_executable(isomem_perftest)
target_link_libraries(isomem_perftest PRIVATE perftest_objects)
install(TARGETS isomem_perftest)

if(isomem_nvcc)
  add_library(isomem_perftest_cuda MODULE)
  isomem_cuda_source(isomem_perftest_cuda kernels_cuda.cu)
  add_dependencies(gpu_programs isomem_perftest)
  install(TARGETS isomem_perftest_cuda DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

# The name that it is called by chooses the engine.
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
foreach(engine mte sdma udma rdma)
  set(link ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${engine}_perftest)
  file(CREATE_LINK isomem_perftest ${link} SYMBOLIC)
  install(FILES ${link} TYPE BIN)
endforeach()

configure_file(perfplot.py ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/isomem_perfplot COPYONLY)
install(PROGRAMS perfplot.py TYPE BIN RENAME isomem_perfplot)
