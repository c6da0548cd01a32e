#include "simd.h"
#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512dq,avx512vl,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512dq,avx512vl,fma")
#endif

#define LANES 16
#define SIMD_TABLE simd_avx512
#include "simd_table.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
