#ifndef HPCVAL_TREES_COMMON_H
#define HPCVAL_TREES_COMMON_H

#include <stdint.h>

/* Return the position of `index` in the ascending indices[start, end), or -1. */
static inline int64_t find_sparse_entry(const int32_t *indices, int64_t start, int64_t end, int32_t index) {
    int64_t count = end - start;
    while (count > 1) {
        int64_t half = count / 2;
        start += indices[start + half] <= index ? half : 0;
        count -= half;
    }
    return count && indices[start] == index ? start : -1;
}

#endif
