# cmake -P tests/layers.cmake: includes go only downwards, no front includes another, and public
# headers, examples and benchmarks include nothing of src/.
cmake_minimum_required(VERSION 3.21)
get_filename_component(root ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)

file(STRINGS ${root}/src/CMakeLists.txt layers REGEX "^set\\(layers ")
string(REGEX REPLACE "^set\\(layers (.*)\\)$" "\\1" layers "${layers}")
separate_arguments(layers)

# Checks the files below `folder`, which may include the folders of src/ in the other arguments.
function(check folder)
  file(GLOB_RECURSE files ${root}/${folder}/*)
  list(FILTER files INCLUDE REGEX "\\.(c|h|cpp|hpp|cu|cuh)$")
  foreach(file ${files})
    get_filename_component(here ${file} DIRECTORY)
    file(STRINGS ${file} lines REGEX "^[ \t]*#[ \t]*include[ \t]*[\"<]")
    foreach(line ${lines})
      string(REGEX REPLACE "^[^\"<]*[\"<]([^\">]*).*" "\\1" name "${line}")
      foreach(path ${here}/${name} ${root}/src/${name})
        get_filename_component(path ${path} ABSOLUTE)
        file(RELATIVE_PATH path ${root}/src ${path})
        get_filename_component(layer ${path} DIRECTORY)
        if(EXISTS ${root}/src/${path} AND NOT path MATCHES "^\\.\\./" AND NOT layer IN_LIST ARGN)
          message(SEND_ERROR "${file} may not include ${name}")
        endif()
      endforeach()
    endforeach()
  endforeach()
endfunction()

foreach(layer ${layers})
  list(APPEND below ${layer})
  check(src/${layer} ${below} ${layer}/algorithms)
endforeach()

file(GLOB folders RELATIVE ${root}/src ${root}/src/* ${root}/src/front/*)
list(REMOVE_ITEM folders front ${layers})
foreach(folder ${folders})
  if(folder MATCHES "^front/")
    check(src/${folder} ${layers} ${folder})
  elseif(IS_DIRECTORY ${root}/src/${folder})
    message(SEND_ERROR "src/${folder} is not in the list of layers in src/CMakeLists.txt")
  endif()
endforeach()

# The rest of the library knows the network only through transport.h. Endpoints have no job, and so
# no transport, and use the wire itself.
file(GLOB_RECURSE files ${root}/src/*.[ch])
list(FILTER files EXCLUDE REGEX "/src/(transport|endpoint)/")
foreach(file ${files})
  file(STRINGS ${file} lines REGEX "include \"transport/|packets_|struct (packets|peer|wire)[ ;]")
  list(FILTER lines EXCLUDE REGEX "transport/transport.h")
  if(lines)
    message(SEND_ERROR "${file} reaches past the transport's interface: ${lines}")
  endif()
endforeach()

foreach(folder include examples bench)
  check(${folder})
endforeach()

# Fails for each line below the folders that matches `pattern`.
function(forbid pattern why)
  foreach(folder ${ARGN})
    file(GLOB_RECURSE files ${root}/src/${folder}/*.[ch])
    foreach(file ${files})
      file(STRINGS ${file} lines REGEX "${pattern}")
      if(lines)
        message(SEND_ERROR "${file} ${why}: ${lines}")
      endif()
    endforeach()
  endforeach()
endfunction()

forbid("[Cc]hecker|\"check/|isomem_race" "mentions the checker, which only runtime/ installs"
       local transport core message team collective kernel gpu front)
forbid("__func__" "must use CALL, which also notes the return address" front)
