# cmake -P tests/names.cmake: each source file of the product opens with a comment on its job, and no
# two files define a struct, union or enum of the same name.
cmake_minimum_required(VERSION 3.21)
get_filename_component(root ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)

function(list_sources result)
  list(TRANSFORM ARGN REPLACE "(.+)" "${root}/\\1/*" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files RELATIVE ${root} ${patterns})
  list(FILTER files INCLUDE REGEX "\\.(c|h|cpp|hpp|cu|cuh|py)$")
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# A header's opening also serves for the source file of the same name.
list_sources(files src plugins cmd python/native python/isomem emulator include)
foreach(file ${files})
  string(REGEX REPLACE "\\.(c|cpp|cu)$" "" stem ${file})
  file(READ ${root}/${file} opening LIMIT 200)
  if(NOT opening MATCHES "^(#![^\n]*\n)?(/\\*\\*? |\"\"\")[^ \n]" AND NOT ${stem}.h IN_LIST files
     AND NOT ${stem}.hpp IN_LIST files)
    message(SEND_ERROR "${file} must open with a sentence on its job")
  endif()
endforeach()

# The types of the emulator and of the public C++ headers are in namespaces of their own.
list_sources(files src plugins cmd python/native)
# This one is opaque, and each implementation of transport/wire.h defines it.
set(opaque wire)
set(definition "(struct|union|enum) ([a-z_0-9]+) {")
foreach(file ${files})
  file(READ ${root}/${file} text)
  string(REGEX MATCHALL "${definition}" names "${text}")
  list(TRANSFORM names REPLACE "${definition}" "\\2")
  list(REMOVE_DUPLICATES names)
  list(REMOVE_ITEM names ${opaque})
  foreach(name ${names})
    if(DEFINED home_of_${name})
      message(SEND_ERROR "${home_of_${name}} and ${file} both define '${name}'; rename one")
    endif()
    set(home_of_${name} ${file})
  endforeach()
endforeach()
