# Makes the manual pages of the calls in the folder OUT, from the HEADERS in the folder INCLUDE.
# A call that shares a page with others is a symbolic link to it, which takes no block of a disk.
cmake_minimum_required(VERSION 3.21)
file(REMOVE_RECURSE ${OUT} ${WORK})
file(MAKE_DIRECTORY ${OUT} ${WORK})

foreach(header ${HEADERS})
  file(STRINGS ${INCLUDE}/${header} commands REGEX "@(defgroup|ingroup|file)")
  if(commands)
    list(APPEND documented ${header})
  endif()
endforeach()
list(JOIN documented " " input)

function(run)
  execute_process(
    COMMAND ${CMAKE_COMMAND} -E env VERSION=${VERSION} HEADERS=${input} WERROR=${WERROR}
            SOURCE=${CMAKE_CURRENT_LIST_DIR} WORK=${WORK} FROM=${WORK}/man/man3 TO=${OUT} ${ARGN}
    WORKING_DIRECTORY ${INCLUDE} COMMAND_ERROR_IS_FATAL ANY OUTPUT_FILE ${WORK}/output)
endfunction()

set(widest shmemx.h)
if(aclshmem.h IN_LIST HEADERS)
  set(widest aclshmem.h)
endif()
run(${COMPILER} -E -P -dD -I. ${widest} -o ${WORK}/names.i)
run(${DOXYGEN} ${CMAKE_CURRENT_LIST_DIR}/Doxyfile)
run(awk -f ${CMAKE_CURRENT_LIST_DIR}/names.awk ${documented} ${WORK}/tags.xml ${WORK}/names.i)

file(STRINGS ${WORK}/output links)
foreach(link ${links})
  string(REGEX MATCH "(.*) (.*)" link ${link})
  file(CREATE_LINK ${CMAKE_MATCH_2}.3 ${OUT}/${CMAKE_MATCH_1}.3 SYMBOLIC)
endforeach()
file(TOUCH ${WORK}/done)
