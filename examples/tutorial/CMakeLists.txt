foreach(name ring pieces)
  add_executable(tutorial_${name} ${name}.c)
  target_link_libraries(tutorial_${name} PRIVATE isomem)
  add_test(NAME tutorial_${name} COMMAND oshrun -np 4 $<TARGET_FILE:tutorial_${name}>)
endforeach()
set_tests_properties(tutorial_ring PROPERTIES TIMEOUT 120
                     PASS_REGULAR_EXPRESSION "The numbers add up to 6\n")
set_tests_properties(tutorial_pieces PROPERTIES TIMEOUT 120
                     PASS_REGULAR_EXPRESSION "PE 0 received a sum of 131072\n")
