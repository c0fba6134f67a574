/* The compiler must name this instruction and its line. */
__global__ void wait_for_copies() { asm volatile("cp.async.wait_all;"); }
