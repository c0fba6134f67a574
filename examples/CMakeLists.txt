# Each folder is one example. They see only the public headers, and run as tests.
add_compile_definitions(_GNU_SOURCE)

file(GLOB examples CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(example ${examples})
  get_filename_component(example ${example} DIRECTORY)
  add_subdirectory(${example})
endforeach()
