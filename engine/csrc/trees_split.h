/* The exact search for the best CART split of one node on one feature. */
#ifndef HPCVAL_TREES_SPLIT_H
#define HPCVAL_TREES_SPLIT_H

#include <stdbool.h>
#include <stdint.h>

/* A histogram replaces sorting if it has at most this many cells for each row of the node. */
enum { HISTOGRAM_CELLS_PER_ROW = 8 };

/* Row i of the node adds contributions[i] to the sum at columns[i]. In classification, these are its weight
 * and its index among the node's classes; in regression, its weighted residual and 0. Gini impurity and
 * squared error are then both minimised by maximising |left sums|^2 / left weight + |right sums|^2 / right
 * weight. */
typedef struct {
    int32_t row_count, column_count, min_leaf_size;
    bool uses_entropy;
    double weight;
    double *sums;
    int32_t *columns;
    double *contributions, *weights;
    double *left_sums, *histogram; /* workspace */
    uint64_t *keys, *scratch_keys; /* workspace */
} split_node;

/* Rows up to `left_rank` go left, and rows from `right_rank` go right. */
typedef struct {
    double score;
    int32_t left_rank, right_rank;
} rank_split;

/* Replace `best`, and return true, if a split of the node's `ranks` has a higher score. */
bool improve_split(const split_node *node, const int32_t *ranks, int32_t min_rank, int32_t max_rank,
                   rank_split *best);

#endif
