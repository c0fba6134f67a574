# Proves that each macro of the public headers in INCLUDE has one of our prefixes, or is among the
# few that an interface requires. COMPILER is for C; WORK is a folder to write in.
cmake_minimum_required(VERSION 3.21)

# Sets `result` to the macros that are defined after the headers in the other arguments.
function(macros_of result)
  list(TRANSFORM ARGN REPLACE "(.+)" "#include <\\1>\n")
  file(WRITE ${WORK}/macros.c ${ARGN})
  execute_process(COMMAND ${COMPILER} -O2 -I${INCLUDE} -dM -E ${WORK}/macros.c OUTPUT_VARIABLE text
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "#define [A-Za-z0-9_]+" names "${text}")
  list(TRANSFORM names REPLACE "#define " "")
  set(${result} ${names} PARENT_SCOPE)
endfunction()

macros_of(system stddef.h stdint.h)

function(check allowed)
  macros_of(names ${ARGN})
  list(REMOVE_ITEM names ${system})
  if(NOT names)
    message(SEND_ERROR "found no macros in ${ARGN}")
  endif()
  list(FILTER names EXCLUDE REGEX "^(ISOMEM_.*|${allowed})$")
  if(names)
    message(SEND_ERROR "${ARGN} must not define ${names}")
  endif()
endfunction()

set(shmem "_?SHMEMX?_.*|shmemx?_.*")
check("${shmem}" shmem.h pshmem.h shmemx.h)
check("${shmem}|ACL(SHMEMX?)?_.*|aclshmemx?_.*|aclshmemi_kernel_abort|SHMEMI_PROF_.*" aclshmem.h)
check("CCU_.*|Write|Read|EventWait" ccu.h)
