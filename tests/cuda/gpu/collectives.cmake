# What collectives.cu must be told, in the order of its numbers. A dot stands for a semicolon.
set(collective_mistakes
  "this PE gives (16|20) bytes, and PE [01] gives (20|16). all members must make the same calls"
  "PE [01] is in another collective, or gives another type"
  "PE [01] is in another collective, or gives another type"
  "shmemx_cuda_allreduce: operator 6 does not fit this type"
  "a GPU does not reduce type 10"
  "a GPU has no operator 1 for complex numbers"
  "dest, 0x[0-9a-f]+, is not aligned to its elements of 4 bytes"
  "shmemx_cuda_allreduce: dest and source overlap"
  "has a size that overflows"
  "source, 0x[0-9a-f]+ .8 bytes., is not all memory that kernels reach"
  "shmemx_cuda_allgather: .* .8 bytes. runs past the end of its object, which has 4"
  "shmemx_cuda_broadcast: root 2 is out of range. the team has PEs 0 to 1"
  "shmemx::broadcast: GPU block 0, thread [0-9]+: root -1 is out of range"
  "shmemx_cuda_allreduce: .* PE 1 is in another collective")

# `add` is a function such as isomem_gpu_test.
function(add_collective_mistake_tests add program)
  set(number 0)
  foreach(message ${collective_mistakes})
    cmake_language(CALL ${add} ${program}.mistake_${number} 2 ${program} ${number})
    set_property(TEST ${program}.mistake_${number} PROPERTY PASS_REGULAR_EXPRESSION "${message}")
    math(EXPR number "${number} + 1")
  endforeach()
endfunction()
