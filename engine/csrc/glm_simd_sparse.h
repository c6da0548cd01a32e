/* Products of a few dense vectors with a sparse matrix. */
#pragma once
#include "glm_kernels.h"
#include "simd_vector.h"

/* `width` is the number of interleaved vectors: `count`, rounded up to whole SIMD vectors. */
INLINE void multiply_interleaved(const double *interleaved, int width, int count, const glm_matrix *matrix,
                                 double *products) {
    for (size_t j = 0; j < (size_t)matrix->column_count; j++) {
        doubles sums[SPARSE_BATCH_SIZE / DOUBLE_LANES] = {{0}};
        for (int64_t entry = matrix->column_starts[j]; entry < matrix->column_starts[j + 1]; entry++) {
            const double *row = interleaved + (size_t)matrix->row_indices[entry] * width;
            doubles value = splat_double(matrix->values[entry]);
            UNROLLED for (int k = 0; k < width / DOUBLE_LANES; k++) {
                sums[k] = mul_add_doubles(value, load_doubles(row + k * DOUBLE_LANES), sums[k]);
            }
        }
        UNROLLED for (int k = 0; k < width; k++) {
            if (k < count)
                products[k * (size_t)matrix->column_count + j] = sums[k / DOUBLE_LANES][k % DOUBLE_LANES];
        }
    }
}

static void multiply_sparse(const double *vectors, int count, const glm_matrix *matrix, double *scratch,
                            double *products) {
    size_t row_count = matrix->row_count;
    int width = count <= SPARSE_BATCH_SIZE / 2 ? SPARSE_BATCH_SIZE / 2 : SPARSE_BATCH_SIZE;
    for (size_t i = 0; i < row_count; i++)
        for (int k = 0; k < width; k++)
            scratch[i * width + k] = k < count ? vectors[k * row_count + i] : 0;
    if (width == SPARSE_BATCH_SIZE)
        multiply_interleaved(scratch, SPARSE_BATCH_SIZE, count, matrix, products);
    else
        multiply_interleaved(scratch, SPARSE_BATCH_SIZE / 2, count, matrix, products);
}
