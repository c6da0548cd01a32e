#include "trees_split.h"

#include <math.h>
#include <string.h>

enum { MAX_INSERTION_SORT_SIZE = 20, MAX_RADIX_BITS = 11 };

static double compute_negative_entropy(double sum, double weight) {
    return sum > 0 ? sum * log(sum / weight) : 0;
}

/* Update `best` with the split whose left side is summed in node->left_sums. */
static inline void evaluate_split(const split_node *node, int32_t left_count, double left_weight,
                                  int32_t left_rank, int32_t right_rank, rank_split *best) {
    double right_weight = node->weight - left_weight, left_total = 0, right_total = 0, score = 0;
    if (left_count < node->min_leaf_size || node->row_count - left_count < node->min_leaf_size ||
        right_weight <= 0)
        return;
    if (node->uses_entropy) {
        for (int32_t column = 0; column < node->column_count; column++) {
            double left = node->left_sums[column], right = node->sums[column] - left;
            score +=
                compute_negative_entropy(left, left_weight) + compute_negative_entropy(right, right_weight);
        }
    } else {
        for (int32_t column = 0; column < node->column_count; column++) {
            double left = node->left_sums[column], right = node->sums[column] - left;
            left_total += left * left;
            right_total += right * right;
        }
        score = (left_total * right_weight + right_total * left_weight) / (left_weight * right_weight);
    }
    if (score > best->score)
        *best = (rank_split){score, left_rank, right_rank};
}

/* A histogram bin holds a row count, a weight and the sums. */
static rank_split scan_histogram(split_node node, const int32_t *ranks, int32_t min_rank, int32_t max_rank,
                                 rank_split best) {
    int64_t bin_size = 2 + node.column_count;
    memset(node.histogram, 0, sizeof(double) * bin_size * (max_rank - min_rank + 1));
    for (int32_t i = 0; i < node.row_count; i++) {
        double *bin = node.histogram + bin_size * (ranks[i] - min_rank);
        double weight = node.weights[i], contribution = node.contributions[i];
        bin[0] += 1;
        bin[1] += weight;
        bin[2 + node.columns[i]] += contribution;
    }
    double left_weight = 0;
    for (int32_t rank = min_rank, left_rank = min_rank, left_count = 0; rank <= max_rank; rank++) {
        const double *bin = node.histogram + bin_size * (rank - min_rank);
        if (bin[0] == 0)
            continue;
        evaluate_split(&node, left_count, left_weight, left_rank, rank, &best);
        left_rank = rank;
        left_count += (int32_t)bin[0];
        left_weight += bin[1];
        for (int32_t column = 0; column < node.column_count; column++)
            node.left_sums[column] += bin[2 + column];
    }
    return best;
}

static int count_bits(uint32_t value) { return 32 - __builtin_clz(value); }

/* Sort stably by the upper 32 bits, which are at most `max_offset`. Return the buffer with the result. */
static const uint64_t *sort_keys(uint64_t *keys, uint64_t *scratch_keys, int32_t count, uint32_t max_offset) {
    if (count <= MAX_INSERTION_SORT_SIZE) {
        for (int32_t i = 1; i < count; i++) {
            uint64_t key = keys[i];
            int32_t position = i;
            for (; position && keys[position - 1] > key; position--)
                keys[position] = keys[position - 1];
            keys[position] = key;
        }
        return keys;
    }
    int bit_count = count_bits(max_offset), max_digit_bits = count_bits(count) + 2;
    if (max_digit_bits > MAX_RADIX_BITS)
        max_digit_bits = MAX_RADIX_BITS;
    int pass_count = (bit_count + max_digit_bits - 1) / max_digit_bits;
    int digit_bits = (bit_count + pass_count - 1) / pass_count, digit_mask = (1 << digit_bits) - 1;
    for (int shift = 32; shift < 32 + bit_count; shift += digit_bits) {
        int32_t starts[1 << MAX_RADIX_BITS];
        memset(starts, 0, sizeof(int32_t) << digit_bits);
        for (int32_t i = 0; i < count; i++)
            starts[keys[i] >> shift & digit_mask]++;
        for (int32_t digit = 0, start = 0; digit <= digit_mask; digit++) {
            int32_t digit_count = starts[digit];
            starts[digit] = start;
            start += digit_count;
        }
        for (int32_t i = 0; i < count; i++)
            scratch_keys[starts[keys[i] >> shift & digit_mask]++] = keys[i];
        uint64_t *sorted_keys = scratch_keys;
        scratch_keys = keys;
        keys = sorted_keys;
    }
    return keys;
}

static rank_split scan_sorted(split_node node, const int32_t *ranks, int32_t min_rank, int32_t max_rank,
                              rank_split best) {
    for (int32_t i = 0; i < node.row_count; i++)
        node.keys[i] = (uint64_t)(ranks[i] - min_rank) << 32 | (uint32_t)i;
    const uint64_t *keys = sort_keys(node.keys, node.scratch_keys, node.row_count, max_rank - min_rank);
    double left_weight = 0;
    for (int32_t left_count = 0, left_rank = min_rank; left_rank < max_rank; left_count++) {
        uint32_t i = (uint32_t)keys[left_count];
        int32_t rank = min_rank + (int32_t)(keys[left_count] >> 32);
        if (rank != left_rank)
            evaluate_split(&node, left_count, left_weight, left_rank, rank, &best);
        left_rank = rank;
        left_weight += node.weights[i];
        node.left_sums[node.columns[i]] += node.contributions[i];
    }
    return best;
}

bool improve_split(const split_node *node, const int32_t *ranks, int32_t min_rank, int32_t max_rank,
                   rank_split *best) {
    int64_t cell_count = ((int64_t)max_rank - min_rank + 1) * (2 + node->column_count);
    double previous_score = best->score;
    memset(node->left_sums, 0, sizeof(double) * node->column_count);
    if (cell_count <= (int64_t)HISTOGRAM_CELLS_PER_ROW * node->row_count)
        *best = scan_histogram(*node, ranks, min_rank, max_rank, *best);
    else
        *best = scan_sorted(*node, ranks, min_rank, max_rank, *best);
    return best->score > previous_score;
}
