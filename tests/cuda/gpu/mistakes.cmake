# What mistakes.cu must be told, in the order of its numbers. A dot stands for a semicolon.
set(at "GPU block 1, thread 2:")
set(anywhere "GPU block [0-2], thread [0-3]:")
set(mistakes
  "shmemx::p: ${at} PE 9 is out of range. the job has PEs 0 to 1"
  "shmemx::put: ${at} 0x[0-9a-f]+ .8 bytes. is not symmetric memory that the GPU reaches"
  "shmemx::get: ${at} 0x[0-9a-f]+ .8589934592 bytes. starts in symmetric memory and runs past"
  "shmemx::get: ${at} .* has a size that overflows"
  "shmemx::p: ${at} .* is host memory that the GPU does not reach. .*shmemx_cuda_malloc_host"
  "shmemx::atomic_add: ${at} 0x[0-9a-f]+4 .8 bytes. is not aligned"
  "shmemx::test: ${at} 77 is not a comparison"
  "shmemx::signal: ${at} 77 is not a signal operator"
  "shmemx::notify_record: ${at} notify 128 is out of range. use 0 to 127"
  "shmemx::barrier: ${at} this PE is not in the team"
  "shmemx::wait_until: ${at} timed out waiting for 0x[0-9a-f]+ to be < -5. it is 0. ISOMEM_CUDA"
  "shmemx::barrier: ${at} timed out waiting for PE 0"
  "shmemx::barrier: ${anywhere} other threads of this PE are in a collective too"
  "shmemx::barrier: ${anywhere} timed out with 2 of 3 blocks"
  "aclshmemx_sdma_qp_put_nbi: ${anywhere} QP 5 is out of range"
  "aclshmemx_sdma_put_nbi: ${anywhere} .*align"
  "aclshmemx_udma_quiet: ${anywhere} UDMA was not chosen at init"
  "shmemx::sum: ${anywhere} dest and source overlap"
  "shmemx::allgather: ${anywhere} dest and source overlap"
  "aclshmem_uint64_iput: ${anywhere} the strides are 0 and 1 elements. both must be at least 1"
  "SHMEMI_PROF_START: ${anywhere} frame 64 is out of range"
  "SHMEMI_PROF_END: ${anywhere} frame 3 has not been started"
  "aclshmem_kernel_abort: ${anywhere} -7 of 2.50 in kernel, 100% 0xff\n"
  "shmemx::allgather: ${anywhere} .* .16 bytes. runs past the end of its object, which has 8"
  "shmemx::sum: ${anywhere} .* .16 bytes. runs past the end of its object, which has 8")

# `add` is a function such as isomem_gpu_test.
function(add_mistake_tests add program)
  set(number 0)
  foreach(message ${mistakes})
    cmake_language(CALL ${add} ${program}.${number} 2 ${program} ${number})
    set_property(TEST ${program}.${number} PROPERTY PASS_REGULAR_EXPRESSION "PE 1: ${message}")
    if(message MATCHES "timed out")
      set_property(TEST ${program}.${number} APPEND PROPERTY ENVIRONMENT ISOMEM_CUDA_TIMEOUT=0.5)
    endif()
    math(EXPR number "${number} + 1")
  endforeach()
endfunction()
