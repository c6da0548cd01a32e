#include "simd.h"
#ifdef __x86_64__
#include <emmintrin.h>
#endif

#define LANES 4
#define SIMD_TABLE simd_baseline
#include "simd_table.h"
