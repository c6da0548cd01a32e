/* Run-time dispatch on the instruction set, which can differ between login and compute nodes. */
#include "simd.h"

int svm_supports_instruction_set(int instruction_set) {
#ifdef __x86_64__
    if (instruction_set == SVM_AVX2)
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (instruction_set == SVM_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512vl");
#endif
    return instruction_set == SVM_BASELINE;
}

const SimdKernels *get_simd_kernels(int instruction_set) {
#ifdef __x86_64__
    if (instruction_set != SVM_BASELINE)
        return instruction_set == SVM_AVX2 ? &simd_avx2 : &simd_avx512;
#endif
    (void)instruction_set;
    return &simd_baseline;
}
