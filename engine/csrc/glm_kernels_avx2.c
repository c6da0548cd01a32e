#include "glm_kernels.h"
#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

#define LANES 8
#define KERNEL_TABLE glm_kernels_avx2
#include "glm_simd_table.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
