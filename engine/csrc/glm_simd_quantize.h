/* Integer copies of the dense columns and of the residuals. Their products bound the gradient, from an eighth
 * of the memory traffic. */
#pragma once
#include "glm_simd_algebra.h"

enum {
    TILE_HEIGHT = 16,
    MAX_SUM_LENGTH = 512 /* a sum of this many products of an int8_t and an int16_t fits in an int32_t */
};

/* Round to the nearest integer, for magnitudes below 2^51. */
INLINE double round_to_integer(double value) { return value + 0x1.8p52 - 0x1.8p52; }

static void quantize_tile(const glm_problem *problem, int first_column, size_t padded_length,
                          ColumnStatistics *statistics, int8_t *quantized) {
    size_t row_count = problem->x.row_count, stride = problem->x.column_count;
    int width = stride - first_column < TILE_WIDTH ? (int)stride - first_column : TILE_WIDTH;
    const double *tile = problem->x.values + first_column,
                 *origin = tile + problem->x.row_indices[0] * stride;
    double means[TILE_WIDTH] = {0}, minima[TILE_WIDTH] = {0}, maxima[TILE_WIDTH] = {0};
    for (size_t i = 0; i < row_count; i++) {
        const double *row = tile + problem->x.row_indices[i] * stride;
        double weight = problem->sample_weight[i];
        for (int j = 0; j < width; j++) {
            double offset = row[j] - origin[j]; /* exactly 0 in a constant column */
            means[j] += weight * offset;
            minima[j] = offset < minima[j] ? offset : minima[j];
            maxima[j] = offset > maxima[j] ? offset : maxima[j];
        }
    }
    double inverse_steps[TILE_WIDTH];
    for (int j = 0; j < width; j++) {
        double mean = origin[j] + means[j], rounded_offset = mean - origin[j];
        double radius = fmax(maxima[j] - rounded_offset, rounded_offset - minima[j]);
        inverse_steps[j] = 127 / fmax(radius, 1e-300);
        means[j] = mean;
    }
    double errors[TILE_WIDTH] = {0}, squares[TILE_WIDTH] = {0}, weighted_squares[TILE_WIDTH] = {0};
    for (size_t first_row = 0; first_row < row_count; first_row += TILE_HEIGHT) {
        int32_t levels[TILE_HEIGHT][TILE_WIDTH];
        int height = row_count - first_row < TILE_HEIGHT ? (int)(row_count - first_row) : TILE_HEIGHT;
        for (int i = 0; i < height; i++) {
            const double *row = tile + problem->x.row_indices[first_row + i] * stride;
            double weight = problem->sample_weight[first_row + i];
            for (int j = 0; j < width; j++) {
                double value = row[j] - means[j], scaled = value * inverse_steps[j];
                double level = round_to_integer(scaled);
                levels[i][j] = (int32_t)level;
                errors[j] += (scaled - level) * (scaled - level);
                squares[j] += value * value;
                weighted_squares[j] += weight * (value * value);
            }
        }
        memset(levels + height, 0, (TILE_HEIGHT - height) * sizeof *levels);
        for (int j = 0; j < width; j++) {
            int8_t *destination = quantized + j * padded_length + first_row;
            UNROLLED for (int i = 0; i < TILE_HEIGHT; i++) destination[i] = (int8_t)levels[i][j];
        }
    }
    for (int j = 0; j < width; j++)
        statistics[j] = (ColumnStatistics){.mean = means[j],
                                           .step = 1 / inverse_steps[j],
                                           .error_norm = sqrt(errors[j]) / inverse_steps[j],
                                           .norm = sqrt(squares[j]),
                                           .scale = sqrt(weighted_squares[j])};
}

static double quantize_vector(const double *x, size_t padded_length, int16_t *quantized) {
    double inverse_step = INT16_MAX / fmax(max_abs(x, padded_length), 1e-300);
    for (size_t i = 0; i < padded_length; i++)
        quantized[i] = (int16_t)(int32_t)round_to_integer(x[i] * inverse_step);
    return 1 / inverse_step;
}

static double dot_quantized(const int8_t *x, const int16_t *y, size_t padded_length) {
    int64_t total = 0;
    for (size_t start = 0; start < padded_length; start += MAX_SUM_LENGTH) {
        size_t end = start + MAX_SUM_LENGTH < padded_length ? start + MAX_SUM_LENGTH : padded_length;
#if LANES == 8
        __m256i sums = _mm256_setzero_si256();
        for (size_t i = start; i < end; i += ROW_PADDING)
            UNROLLED for (size_t offset = i; offset < i + ROW_PADDING; offset += 16) {
                __m256i widened = _mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)(x + offset)));
                __m256i products = _mm256_madd_epi16(widened, _mm256_loadu_si256((const void *)(y + offset)));
                sums = _mm256_add_epi32(sums, products);
            }
        __m128i halves = _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
        halves = _mm_add_epi32(halves, _mm_unpackhi_epi64(halves, halves));
        int32_t sum = _mm_cvtsi128_si32(halves) + _mm_extract_epi32(halves, 1);
#else
        int32_t sum = 0;
        for (size_t i = start; i < end; i++)
            sum += x[i] * y[i];
#endif
        total += sum;
    }
    return (double)total;
}
