# Makes the manual pages of the calls in the folder OUT, from the HEADERS in the folder INCLUDE.
# A call that shares a page with others is a symbolic link to it, which takes no block of a disk.
cmake_minimum_required(VERSION 3.21)
file(REMOVE_RECURSE ${OUT} ${WORK})
file(MAKE_DIRECTORY ${OUT} ${WORK})

set(widest shmemx.h)
if(aclshmem.h IN_LIST HEADERS)
  set(widest aclshmem.h)
endif()
execute_process(COMMAND ${COMPILER} -E -P -dD -I. ${widest} -o ${WORK}/names.i
                WORKING_DIRECTORY ${INCLUDE} COMMAND_ERROR_IS_FATAL ANY)
execute_process(
  COMMAND ${CMAKE_COMMAND} -E env PAGES=${WORK}
          awk -f ${CMAKE_CURRENT_LIST_DIR}/pages.awk ${HEADERS} ${WORK}/names.i
  WORKING_DIRECTORY ${INCLUDE} OUTPUT_FILE ${WORK}/names COMMAND_ERROR_IS_FATAL ANY)

file(STRINGS ${WORK}/names lines)
foreach(line ${lines})
  string(REGEX MATCH "(.*) (.*)" line ${line})
  set(name ${CMAKE_MATCH_1})
  set(page ${CMAKE_MATCH_2})
  if(name STREQUAL page)
    execute_process(
      COMMAND ${LOWDOWN} -s -Tman --out-no-smarty --parse-no-metadata --parse-no-autolink
              -M title=${page} -M section=3 -M "source=isomem ${VERSION}" -M date=
              ${WORK}/${page}.md
      OUTPUT_VARIABLE roff COMMAND_ERROR_IS_FATAL ANY)
    # Names are not hyphenated, and so lines are not justified.
    string(REPLACE "\n.SH\nNAME\n.LP" "\n.nr HY 0\n.nh\n.ad l\n.SH NAME" roff "${roff}")
    file(WRITE ${OUT}/${page}.3 "${roff}")
  else()
    file(CREATE_LINK ${page}.3 ${OUT}/${name}.3 SYMBOLIC)
  endif()
endforeach()
file(TOUCH ${WORK}/done)
