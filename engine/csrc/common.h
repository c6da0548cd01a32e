/* Constants and integer helpers shared by the SVM core.
 * Its layers, lowest first, are packed_points, kernel_cache, subproblem and solver. */
#pragma once
#include "svm.h"
#include <stdbool.h>
#include <stddef.h>

enum {
    MAX_LANES = SVM_MAX_LANES,
    TILE_ROWS = 4,    /* rows of pairwise values that are computed together */
    ROWS_PER_PASS = 8 /* kernel rows that are added to the outputs in one pass */
};

static inline int round_up(int value, int multiple) { return (value + multiple - 1) / multiple * multiple; }
static inline int min_int(int a, int b) { return a < b ? a : b; }
static inline int max_int(int a, int b) { return a > b ? a : b; }
