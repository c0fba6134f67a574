/* Not for programs: CUDA's keywords and vector types. */
#ifndef ISOMEM_EMULATOR_VECTORS_H
#define ISOMEM_EMULATOR_VECTORS_H

#ifdef __CUDA__
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define __grid_constant__
#if __clang_major__ < 15
/* It is empty because the C++ library has the same word inside attributes. */
#define __noinline__
#endif
#else
#define __host__
#define __device__
#endif
#define __forceinline__ __inline__ __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))

/* clang-format off */
#define ISOMEM_VECTOR(name, T, alignment, members, ...) \
    typedef struct __align__(alignment) name { T ISOMEM_LIST members; } name; \
    static __inline__ __host__ __device__ name make_##name(__VA_ARGS__) \
    { \
        name made = {ISOMEM_LIST members}; \
        return made; \
    }
#define ISOMEM_LIST(...) __VA_ARGS__
#define ISOMEM_VECTORS(name, T) \
    ISOMEM_VECTOR(name##2, T, 2 * sizeof(T), (x, y), T x, T y) \
    ISOMEM_VECTOR(name##3, T, sizeof(T), (x, y, z), T x, T y, T z) \
    ISOMEM_VECTOR(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16, (x, y, z, w), T x, T y, T z, T w)
ISOMEM_VECTORS(char, signed char)
ISOMEM_VECTORS(uchar, unsigned char)
ISOMEM_VECTORS(short, short)
ISOMEM_VECTORS(ushort, unsigned short)
ISOMEM_VECTORS(int, int)
ISOMEM_VECTORS(uint, unsigned)
ISOMEM_VECTORS(long, long)
ISOMEM_VECTORS(ulong, unsigned long)
ISOMEM_VECTORS(longlong, long long)
ISOMEM_VECTORS(ulonglong, unsigned long long)
ISOMEM_VECTORS(float, float)
ISOMEM_VECTORS(double, double)
#undef ISOMEM_VECTORS
#undef ISOMEM_LIST
#undef ISOMEM_VECTOR
/* clang-format on */

typedef struct dim3 {
    unsigned x, y, z;
#ifdef __cplusplus
    __host__ __device__ constexpr dim3(unsigned nx = 1, unsigned ny = 1, unsigned nz = 1)
        : x(nx), y(ny), z(nz)
    {
    }
    __host__ __device__ constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    __host__ __device__ constexpr operator uint3() const { return {x, y, z}; }
#endif
} dim3;

#endif
