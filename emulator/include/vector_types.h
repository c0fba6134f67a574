/* Programs include this for what <cuda_runtime.h> has already. */
#include <cuda_runtime.h>
