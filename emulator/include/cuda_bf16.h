/* bfloat16 for the emulated GPU. */
#ifndef ISOMEM_EMULATOR_CUDA_BF16_H
#define ISOMEM_EMULATOR_CUDA_BF16_H

#include <emulator/halves.h>

using __nv_bfloat16 = isomem_emulator::narrow<7>;
using __nv_bfloat162 = isomem_emulator::half_pair<__nv_bfloat16>;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;
ISOMEM_HALF(__nv_bfloat16, bfloat16)

#endif
