#include "glm_kernels.h"
#ifdef __x86_64__
#include <emmintrin.h>
#endif

#define LANES 4
#define KERNEL_TABLE glm_kernels_baseline
#include "glm_simd_table.h"
