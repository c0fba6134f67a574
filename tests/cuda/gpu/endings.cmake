# The cases of endings.cu. `add` is a function such as isomem_gpu_test.
function(add_ending_test add program case message)
  cmake_language(CALL ${add} ${program}.${case} 2 ${program} ${case}
                 ENVIRONMENT ISOMEM_NODE_SIZE=1 ${ARGN})
  if(message)
    set_property(TEST ${program}.${case} PROPERTY PASS_REGULAR_EXPRESSION "${message}")
  endif()
endfunction()

function(add_ending_tests add program)
  add_ending_test(${add} ${program} full_ring "")
  add_ending_test(${add} ${program} finalize "")
  add_ending_test(${add} ${program} lost "the kernel ended")
  add_ending_test(${add} ${program} lost_fatally "PE 1 .*(died|killed)")
  add_ending_test(${add} ${program} lost_neighbour "the kernel ended" ISOMEM_NODE_SIZE=2)
  add_ending_test(${add} ${program} lost_neighbour_fatally "PE 1 .*(died|killed)" ISOMEM_NODE_SIZE=2)
  add_ending_test(${add} ${program} stuck "the kernel ended" ISOMEM_CUDA_TIMEOUT=1)
endfunction()
