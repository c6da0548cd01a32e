/* The CholeskyKernels that cholesky.h describes. This file is included once for each precision: `real` and
 * `reals` are the scalar and vector types, and TYPED appends the type's suffix to a name. */
#include "simd.h"
#include "simd_vector.h"

#define REAL_LANES ((int)(sizeof(reals) / sizeof(real)))
#define VECTORS_PER_ROW (BLOCK_SIZE / REAL_LANES)
#define REGISTER_ROWS ((LANES == 16 ? 16 : 8) / VECTORS_PER_ROW) /* rows in a register tile */
#define PANEL(factor, first_column) ((real *)(factor)->panels + count_panel_elements(first_column))

INLINE void TYPED(add_scaled_row)(reals *sums, real weight, const real *row) {
    UNROLLED for (int c = 0; c < VECTORS_PER_ROW; c++) sums[c] =
        TYPED(mul_add)(weight - (reals){0}, TYPED(load)(row + c * REAL_LANES), sums[c]);
}

INLINE void TYPED(load_scaled_row)(reals *destination, const real *source, real scale) {
    UNROLLED for (int c = 0; c < VECTORS_PER_ROW; c++) destination[c] =
        TYPED(load)(source + c * REAL_LANES) * scale;
}

INLINE void TYPED(store_scaled_row)(real *destination, const reals *source, real scale) {
    UNROLLED for (int c = 0; c < VECTORS_PER_ROW; c++)
        TYPED(store)(destination + c * REAL_LANES, source[c] * scale);
}

static void TYPED(set_panel)(const CholeskyFactor *factor, int first_column, const double *columns) {
    real *panel = PANEL(factor, first_column);
    for (int k = 0; k < (first_column + BLOCK_SIZE) * BLOCK_SIZE; k++)
        panel[k] = columns[k];
}

/* Convert REGISTER_ROWS rows of a panel from H to U. Each product is subtracted immediately, so the rounding
 * error shrinks with the remainder. A variable whose pivot is at most `min_pivot` gets an inverse diagonal of
 * zero, which excludes it. */
INLINE void TYPED(eliminate_rows)(const CholeskyFactor *factor, int first_column, int first_row,
                                  double min_pivot) {
    real *panel = PANEL(factor, first_column), *inverse_diagonal = factor->inverse_diagonal;
    const real *weights = PANEL(factor, first_row - first_row % BLOCK_SIZE) + first_row % BLOCK_SIZE;
    reals negated_rows[REGISTER_ROWS][VECTORS_PER_ROW];
    UNROLLED for (int r = 0; r < REGISTER_ROWS; r++)
        TYPED(load_scaled_row)(negated_rows[r], panel + (first_row + r) * BLOCK_SIZE, -1);
    for (size_t k = 0; k < (size_t)first_row; k++) {
        UNROLLED for (int r = 0; r < REGISTER_ROWS; r++)
            TYPED(add_scaled_row)(negated_rows[r], weights[k * BLOCK_SIZE + r], panel + k * BLOCK_SIZE);
    }
    UNROLLED for (int r = 0; r < REGISTER_ROWS; r++) {
        real *row = panel + (first_row + r) * BLOCK_SIZE;
        if (first_row >= first_column) {
            TYPED(store_scaled_row)(row, negated_rows[r], -1);
            double pivot = row[first_row + r - first_column];
            inverse_diagonal[first_row + r] = pivot > min_pivot ? 1 / __builtin_sqrt(pivot) : 0;
        }
        TYPED(store_scaled_row)(row, negated_rows[r], -inverse_diagonal[first_row + r]);
        UNROLLED for (int lower_row = r + 1; lower_row < REGISTER_ROWS; lower_row++) TYPED(add_scaled_row)(
            negated_rows[lower_row], weights[(first_row + r) * BLOCK_SIZE + lower_row], row);
    }
}

/* The panels in [begin, end) share one pass over the preceding panels. */
static void TYPED(factorise_panels)(const CholeskyFactor *factor, int begin, int end, double min_pivot) {
    for (int first_row = 0; first_row < end; first_row += REGISTER_ROWS)
        for (int first_column = max_int(begin, first_row - first_row % BLOCK_SIZE); first_column < end;
             first_column += BLOCK_SIZE)
            TYPED(eliminate_rows)(factor, first_column, first_row, min_pivot);
    for (int i = begin; i < end; i++)
        memset(PANEL(factor, i - i % BLOCK_SIZE) + i * BLOCK_SIZE, 0, (i % BLOCK_SIZE + 1) * sizeof(real));
}

static void TYPED(solve_forward)(const CholeskyFactor *factor, int begin, double *x) {
    real *solution = factor->scratch, block[BLOCK_SIZE];
    const real *inverse_diagonal = factor->inverse_diagonal;
    begin -= begin % BLOCK_SIZE;
    for (int first_column = begin; first_column < factor->size; first_column += BLOCK_SIZE) {
        const real *panel = PANEL(factor, first_column);
        reals sums[4][VECTORS_PER_ROW] = {0};
        for (int k = begin; k < first_column; k += 4) {
            UNROLLED for (int r = 0; r < 4; r++)
                TYPED(add_scaled_row)(sums[r], solution[k + r], panel + (k + r) * BLOCK_SIZE);
        }
        for (int i = 0; i < BLOCK_SIZE; i++)
            block[i] = x[first_column + i];
        UNROLLED for (int c = 0; c < VECTORS_PER_ROW; c++) sums[0][c] =
            TYPED(load)(block + c * REAL_LANES) - ((sums[0][c] + sums[1][c]) + (sums[2][c] + sums[3][c]));
        UNROLLED for (int i = 0; i < BLOCK_SIZE; i++) {
            x[first_column + i] = solution[first_column + i] =
                sums[0][i / REAL_LANES][i % REAL_LANES] * inverse_diagonal[first_column + i];
            TYPED(add_scaled_row)(sums[0], -solution[first_column + i],
                                  panel + (first_column + i) * BLOCK_SIZE);
        }
    }
}

/* Each row's products accumulate in one vector of `partial_sums`, which is reduced only once. */
static void TYPED(solve_backward)(const CholeskyFactor *factor, double *x) {
    real *partial_sums = memset(factor->scratch, 0, factor->size * sizeof(reals)), block[BLOCK_SIZE];
    const real *inverse_diagonal = factor->inverse_diagonal;
    for (int first_column = factor->size - BLOCK_SIZE; first_column >= 0; first_column -= BLOCK_SIZE) {
        const real *panel = PANEL(factor, first_column);
        UNROLLED for (int i = BLOCK_SIZE - 1; i >= 0; i--) {
            real residual = x[first_column + i] -
                            TYPED(reduce_add)(TYPED(load)(partial_sums + (first_column + i) * REAL_LANES));
            UNROLLED for (int j = BLOCK_SIZE - 1; j > i; j--) residual -=
                panel[(first_column + i) * BLOCK_SIZE + j] * block[j];
            x[first_column + i] = block[i] = residual * inverse_diagonal[first_column + i];
        }
        reals solution[VECTORS_PER_ROW];
        TYPED(load_scaled_row)(solution, block, 1);
        for (int k = 0; k < first_column; k++) {
            reals sum = TYPED(load)(partial_sums + k * REAL_LANES);
            UNROLLED for (int c = 0; c < VECTORS_PER_ROW; c++) sum =
                TYPED(mul_add)(TYPED(load)(panel + k * BLOCK_SIZE + c * REAL_LANES), solution[c], sum);
            TYPED(store)(partial_sums + k * REAL_LANES, sum);
        }
    }
}

static const CholeskyKernels TYPED(cholesky) = {TYPED(set_panel), TYPED(factorise_panels),
                                                TYPED(solve_forward), TYPED(solve_backward)};

#undef real
#undef reals
#undef TYPED
