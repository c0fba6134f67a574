# The manual's links and programs. python/tests runs the programs that are in Python.
find_program(MANUAL_PYTHON python3)
if(NOT MANUAL_PYTHON)
  isomem_add_test(manual COMMAND sh -c "echo 'Checking the manual needs python3' && exit 77")
  return()
endif()
set(manual ${MANUAL_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/manual.py)
isomem_add_test(manual.text COMMAND ${manual} text)

# The manual's commands build plain programs for this machine, and some of those use aclshmem.
if(ISOMEM_SANITIZE OR CMAKE_CROSSCOMPILING OR NOT ISOMEM_ACLSHMEM)
  return()
endif()
isomem_add_test(manual.programs CONFIGURATIONS packages
                COMMAND ${manual} run ${PROJECT_BINARY_DIR} .c .cpp)
if(TARGET emulator)
  isomem_add_test(manual.programs_cuda CONFIGURATIONS packages
                  COMMAND ${manual} run ${PROJECT_BINARY_DIR} .cu
                  ENVIRONMENT SHMEM_CLANG=${ISOMEM_CLANG})
else()
  isomem_add_test(manual.programs_cuda CONFIGURATIONS packages
                  COMMAND sh -c "echo 'The emulated GPU is left out' && exit 77")
endif()
