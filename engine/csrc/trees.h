/* Decision trees: growing one tree of a random forest, and evaluating any trees. cffi reads this file
 * without its preprocessor lines. No function keeps state, so threads may call them concurrently. */
#ifndef HPCVAL_TREES_H
#define HPCVAL_TREES_H

#include <stdint.h>

enum { TREES_MISSING_RIGHT = 1, TREES_CATEGORICAL = 2 };

typedef enum { TREES_OK, TREES_CANCELLED, TREES_OUT_OF_MEMORY } trees_status;

/* The arrays of `TreeArrays` in tree_arrays.py, which documents them. */
typedef struct {
    int32_t *roots;
    int32_t *feature;
    double *threshold;
    int32_t *children;
    double *values;
    uint8_t *flags;
    uint32_t *category_words;
    int32_t output_count;
} trees_arrays;

/* A dense row-major matrix if `indptr` is NULL, and otherwise CSR with sorted indices. */
typedef struct {
    int64_t row_count;
    int64_t feature_count;
    const double *values;
    const int64_t *indptr;
    const int32_t *indices;
} trees_matrix;

/* For each tree t in [first_tree, end_tree), in order, add its outputs for row i of `x` to
 * sums[i * sum_width + columns[t] ...]. If `row_masks` is not NULL, it holds (row_count + 7) / 8 bytes for
 * each tree, least significant bit first, and only rows whose bit is set are evaluated. */
void trees_add_outputs(const trees_arrays *trees, int64_t first_tree, int64_t end_tree,
                       const int32_t *columns, const trees_matrix *x, const uint8_t *row_masks, double *sums,
                       int64_t sum_width, const volatile int32_t *cancelled);

/* Training rows. A feature value is stored as its rank: the index into that feature's ascending distinct
 * values, of which NaN is the last. */
typedef struct {
    int32_t row_count;
    int32_t feature_count;
    int32_t class_count; /* 0 for regression */
    int32_t unit_count;
    const int32_t *ranks;         /* column-major, or the CSC entries */
    const int64_t *column_starts; /* CSC offsets; NULL for dense data */
    const int32_t *entry_rows;    /* CSC row indices, sorted */
    const int32_t *zero_ranks;    /* for sparse data, the rank of 0 in each feature */
    const int64_t *level_starts;  /* each feature's offset into `levels` */
    const double *levels;
    const double *targets; /* class indices or regression targets */
    const double *weights; /* at least one is positive */
    const int32_t *units;  /* for each row, the index of the unit that the bootstrap draws */
} trees_training_set;

typedef struct {
    int32_t max_features;
    int32_t min_leaf_size;
    int32_t uses_entropy;
    int32_t depth_count;
    const int32_t *depths; /* ascending depth limits; the tree is grown to the last */
} trees_options;

/* The caller allocates row_count splits and class_count + 2 * row_count rows of `values`. */
typedef struct {
    trees_arrays arrays;
    int32_t *split_depths;
    int32_t *cut_values; /* for a split at one of `depths`, the row of `values` that it has as a leaf */
    uint8_t *out_of_bag; /* a zero-initialised bit mask of the rows, least significant bit first */
    int32_t split_count;
    int32_t value_count;
} trees_grown_tree;

/* Grow a CART tree on a bootstrap sample. A node's features are drawn from `seed` and the path to the node,
 * so cutting the tree at a depth gives the tree that is grown with that depth limit. */
trees_status trees_grow(const trees_training_set *data, const trees_options *options, uint64_t seed,
                        trees_grown_tree *tree, const volatile int32_t *cancelled);

#endif
