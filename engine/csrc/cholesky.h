/* The Cholesky factorisation H = U'U and its triangular solves, which simd_cholesky.h implements.
 *
 * U is stored in panels of BLOCK_SIZE columns. Each panel holds its rows down to the diagonal, so that the
 * panel being computed stays in the CPU cache. The diagonal is stored as zero, and its reciprocal separately.
 */
#pragma once
#include <stddef.h>

enum { BLOCK_SIZE = 16 };

/* The arrays hold floats or doubles, according to the CholeskyKernels that use them. */
typedef struct {
    int size; /* a multiple of BLOCK_SIZE */
    void *panels, *inverse_diagonal, *scratch;
} CholeskyFactor;

typedef struct {
    /* Copy BLOCK_SIZE columns of H into the panel that starts at `first_column`. */
    void (*set_panel)(const CholeskyFactor *factor, int first_column, const double *columns);
    /* Factorise columns [begin, end). A variable whose pivot is at most `min_pivot` is left out. */
    void (*factorise_panels)(const CholeskyFactor *factor, int begin, int end, double min_pivot);
    /* x = inverse(U') x, where x is zero before index `begin`. */
    void (*solve_forward)(const CholeskyFactor *factor, int begin, double *x);
    /* x = inverse(U) x. */
    void (*solve_backward)(const CholeskyFactor *factor, double *x);
} CholeskyKernels;

/* Return the number of elements in the panels of the first `column_count` columns. */
static inline size_t count_panel_elements(size_t column_count) {
    return column_count * (column_count + BLOCK_SIZE) / 2;
}
