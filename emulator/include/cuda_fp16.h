/* IEEE half precision for the emulated GPU. */
#ifndef ISOMEM_EMULATOR_CUDA_FP16_H
#define ISOMEM_EMULATOR_CUDA_FP16_H

#include <emulator/halves.h>

using __half = isomem_emulator::narrow<10>;
using __half2 = isomem_emulator::half_pair<__half>;
using half = __half;
using half2 = __half2;
ISOMEM_HALF(__half, half)

#endif
