/* SIMD vectors of LANES floats. Only operations that portable C cannot express depend on the instruction set.
 */
#pragma once
#include <stdint.h>
#include <string.h>

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t unsigned_ints __attribute__((vector_size(4 * LANES)));
typedef double doubles __attribute__((vector_size(4 * LANES)));
typedef float half_floats __attribute__((vector_size(2 * LANES)));

enum { DOUBLE_LANES = LANES / 2 };
enum {
    ACCUMULATOR_COUNT = 8,                         /* vectors of running sums that fit in registers */
    STRIP_WIDTH = ACCUMULATOR_COUNT * DOUBLE_LANES /* doubles in those vectors */
};

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

#if LANES == 16
#define X86(name) _mm512_##name
#elif LANES == 8
#define X86(name) _mm256_##name
#elif defined(__x86_64__)
#define X86(name) _mm_##name
#endif

INLINE floats load_floats(const float *source) {
    floats value;
    memcpy(&value, source, sizeof value);
    return value;
}
INLINE doubles load_doubles(const double *source) {
    doubles value;
    memcpy(&value, source, sizeof value);
    return value;
}
INLINE void store_floats(float *destination, floats value) { memcpy(destination, &value, sizeof value); }
INLINE void store_doubles(double *destination, doubles value) { memcpy(destination, &value, sizeof value); }
INLINE floats splat_float(float value) { return value - (floats){0}; }
INLINE doubles splat_double(double value) { return value - (doubles){0}; }

INLINE ints get_lane_indices(void) {
    static const int32_t indices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    ints value;
    memcpy(&value, indices, sizeof value);
    return value;
}

#if LANES > 4
INLINE floats mul_add_floats(floats a, floats b, floats c) { return X86(fmadd_ps)(a, b, c); }
INLINE doubles mul_add_doubles(doubles a, doubles b, doubles c) { return X86(fmadd_pd)(a, b, c); }
#else
INLINE floats mul_add_floats(floats a, floats b, floats c) { return a * b + c; }
INLINE doubles mul_add_doubles(doubles a, doubles b, doubles c) { return a * b + c; }
#endif

INLINE doubles load_widened(const float *source) {
    half_floats value;
    memcpy(&value, source, sizeof value);
#if LANES > 4
    return X86(cvtps_pd)(value);
#else
    return __builtin_convertvector(value, doubles);
#endif
}

/* Return the lower (0) or upper (1) half of `value` in double precision. */
INLINE doubles widen_half(floats value, int half) {
#if LANES == 8
    return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(value, 1) : _mm256_castps256_ps128(value));
#else
    return load_widened((const float *)&value + half * DOUBLE_LANES);
#endif
}

INLINE void store_narrowed(float *destination, doubles value) {
    half_floats narrowed = __builtin_convertvector(value, half_floats);
    memcpy(destination, &narrowed, sizeof narrowed);
}

#ifdef X86
INLINE floats max_floats(floats a, floats b) { return X86(max_ps)(a, b); }
INLINE floats min_floats(floats a, floats b) { return X86(min_ps)(a, b); }
INLINE doubles max_doubles(doubles a, doubles b) { return X86(max_pd)(a, b); }
#else
INLINE floats select_floats(ints mask, floats a, floats b) {
    return (floats)((mask & (ints)a) | (~mask & (ints)b));
}
INLINE floats max_floats(floats a, floats b) { return select_floats(a > b, a, b); }
INLINE floats min_floats(floats a, floats b) { return select_floats(a < b, a, b); }
INLINE doubles max_doubles(doubles a, doubles b) {
    return (doubles)select_floats((ints)(a > b), (floats)a, (floats)b);
}
#endif

INLINE float reduce_max_floats(floats value) {
#if LANES == 16
    return _mm512_reduce_max_ps(value);
#else
#if LANES == 8
    value = max_floats(value, _mm256_permute2f128_ps(value, value, 1));
#endif
    float first = value[0] > value[1] ? value[0] : value[1],
          second = value[2] > value[3] ? value[2] : value[3];
    return first > second ? first : second;
#endif
}

INLINE float reduce_add_floats(floats value) {
#if LANES == 16
    return _mm512_reduce_add_ps(value);
#else
#if LANES == 8
    value += _mm256_permute2f128_ps(value, value, 1);
#endif
    return (value[0] + value[2]) + (value[1] + value[3]);
#endif
}

INLINE double reduce_add_doubles(doubles value) {
#if LANES == 16
    return _mm512_reduce_add_pd(value);
#elif LANES == 8
    return (value[0] + value[2]) + (value[1] + value[3]);
#else
    return value[0] + value[1];
#endif
}

INLINE floats shuffle_floats(floats value, const int32_t *lane_indices) {
#if LANES == 16
    return _mm512_permutexvar_ps(_mm512_loadu_si512(lane_indices), value);
#elif LANES == 8
    return _mm256_permutevar8x32_ps(value, _mm256_loadu_si256((const void *)lane_indices));
#else
    return (floats){value[lane_indices[0] & 3], value[lane_indices[1] & 3], value[lane_indices[2] & 3],
                    value[lane_indices[3] & 3]};
#endif
}
