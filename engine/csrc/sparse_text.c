#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "sparse_text.h"

/* No scan passes a line end, and the text ends with one, so no scan needs a bounds check. */

enum {
    MAX_EXACT_POWER_OF_TEN = 22,
    MAX_POWER_OF_FIVE = 27,
    MAX_SIGNIFICAND_DIGITS = 19,
    MAX_DIGIT_COUNT = 1100,
    MAX_EXPONENT = 100000
};

static const double POWERS_OF_TEN[MAX_EXACT_POWER_OF_TEN + 1] = {
    1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool is_blank(char c) { return c == ' ' || c == '\t'; }
static inline bool is_line_end(char c) { return c == '\n' || c == '\r'; }
static inline bool is_row_end(char c) { return is_line_end(c) || c == '#'; }
static inline bool is_token_end(char c) { return is_blank(c) || is_row_end(c); }

static inline const char *skip_blanks(const char *p) {
    while (is_blank(*p))
        p++;
    return p;
}

/* Append digits to `significand`, which can overflow after MAX_SIGNIFICAND_DIGITS digits. */
static inline const char *read_digits(const char *p, uint64_t *significand) {
    for (; is_digit(*p); p++)
        *significand = *significand * 10 + (uint64_t)(*p - '0');
    return p;
}

/* Read all digits, but stop accumulating once `value` exceeds `max_value`. */
static inline const char *read_saturating_integer(const char *p, int64_t max_value, int64_t *value) {
    for (*value = 0; is_digit(*p); p++)
        if (*value <= max_value)
            *value = *value * 10 + (*p - '0');
    return p;
}

/* Return the digits in [p, end) times 10^exponent. The decimal point is removed, so that strtod does not
 * depend on the locale. */
static double convert_with_strtod(const char *p, const char *end, int64_t exponent) {
    char buffer[MAX_DIGIT_COUNT + 32];
    char *next = buffer;
    for (; p < end; p++)
        if (*p != '.')
            *next++ = *p;
    *next++ = 'e';
    *next++ = exponent < 0 ? '-' : '+';
    for (int64_t divisor = 10 * MAX_EXPONENT; divisor; divisor /= 10)
        *next++ = (char)('0' + llabs(exponent) / divisor % 10);
    *next = '\0';
    return strtod(buffer, NULL);
}

/* Return significand / 10^k, correctly rounded. It equals significand / 5^k times a power of two. The
 * quotient has at least 62 bits, and its lowest is a sticky bit for the remainder, so it rounds as the exact
 * quotient does. */
static double divide_by_power_of_ten(uint64_t significand, int k) {
    uint64_t power_of_five = 1;
    for (int i = 0; i < k; i++)
        power_of_five *= 5;
    const int dividend_shift = __builtin_clzll(significand), divisor_shift = __builtin_clzll(power_of_five);
    const __uint128_t dividend = (__uint128_t)(significand << dividend_shift) << 62;
    const uint64_t divisor = power_of_five << divisor_shift, quotient = (uint64_t)(dividend / divisor);
    const bool has_remainder = (__uint128_t)quotient * divisor != dividend;
    return ldexp((double)(int64_t)(quotient | has_remainder), divisor_shift - dividend_shift - 62 - k);
}

/* Return whether read_digits may have overflowed on these digits. Leading zeros do not count. */
static bool has_overflowed(const char *p, int64_t digit_count) {
    for (; digit_count > MAX_SIGNIFICAND_DIGITS && (*p == '0' || *p == '.'); p++)
        digit_count -= *p == '0';
    return digit_count > MAX_SIGNIFICAND_DIGITS;
}

/* Read a finite decimal number that extends to the end of its token, or return NULL. Integers up to 2^53 and
 * powers of ten up to 10^22 are exact doubles, so their product or quotient is correctly rounded (Clinger
 * 1990). */
static inline const char *read_number(const char *p, double *number) {
    const bool is_negative = *p == '-';
    const char *digits_begin = p + (is_negative || *p == '+');
    uint64_t significand = 0;
    const char *decimal_point = read_digits(digits_begin, &significand);
    const char *digits_end =
        *decimal_point == '.' ? read_digits(decimal_point + 1, &significand) : decimal_point;
    const int64_t decimal_count = digits_end == decimal_point ? 0 : digits_end - decimal_point - 1,
                  digit_count = decimal_point - digits_begin + decimal_count;
    if (digit_count == 0 || digit_count > MAX_DIGIT_COUNT)
        return NULL;

    int64_t exponent = 0;
    p = digits_end;
    if (*p == 'e' || *p == 'E') {
        const bool is_negative_exponent = p[1] == '-';
        p += 1 + (is_negative_exponent || p[1] == '+');
        if (!is_digit(*p))
            return NULL;
        p = read_saturating_integer(p, MAX_EXPONENT, &exponent);
        exponent = is_negative_exponent ? -exponent : exponent;
    }
    exponent -= decimal_count;

    double magnitude;
    const bool is_exact = !has_overflowed(digits_begin, digit_count);
    if (is_exact && significand <= UINT64_C(1) << 53 && llabs(exponent) <= MAX_EXACT_POWER_OF_TEN)
        magnitude = exponent <= 0 ? (double)(int64_t)significand / POWERS_OF_TEN[-exponent]
                                  : (double)(int64_t)significand * POWERS_OF_TEN[exponent];
    else if (is_exact && significand && exponent <= 0 && exponent >= -MAX_POWER_OF_FIVE)
        magnitude = divide_by_power_of_ten(significand, (int)-exponent);
    else
        magnitude = convert_with_strtod(digits_begin, digits_end, exponent);
    *number = magnitude * (1 - 2 * is_negative); /* a branch on random signs would be mispredicted */
    return is_token_end(*p) && isfinite(magnitude) ? p : NULL;
}

static bool is_pair_start(const char *p) {
    while (!is_token_end(*p) && *p != ':')
        p++;
    return *p == ':';
}

static bool is_qid_start(const char *p) { return p[0] == 'q' && p[1] == 'i' && p[2] == 'd' && p[3] == ':'; }

/* Read one row. `*token` advances token by token, so after an error it points to the invalid token. */
static sparse_text_status read_row(const char **token, int32_t max_index, sparse_text *out) {
    const int64_t row = out->row_count;
    int64_t value_count = out->indptr[row];
    const char *p;

    out->labels[row] = out->qids[row] = NAN;
    if (!is_pair_start(*token)) {
        if (!(p = read_number(*token, &out->labels[row])))
            return SPARSE_TEXT_BAD_LABEL;
        *token = skip_blanks(p);
    }
    if (is_qid_start(*token)) {
        if (!(p = read_number(*token + 4, &out->qids[row])))
            return SPARSE_TEXT_BAD_VALUE;
        *token = skip_blanks(p);
    }
    for (int64_t index, previous_index = -1; !is_row_end(**token); previous_index = index) {
        p = read_saturating_integer(*token, max_index, &index);
        if (p == *token || *p != ':')
            return SPARSE_TEXT_BAD_PAIR;
        if (index > max_index)
            return SPARSE_TEXT_INDEX_LIMIT;
        if (index <= previous_index)
            return SPARSE_TEXT_INDEX_ORDER;
        if (!(p = read_number(p + 1, &out->values[value_count])))
            return SPARSE_TEXT_BAD_VALUE;
        out->indices[value_count++] = (int32_t)index;
        *token = skip_blanks(p);
    }
    out->lines[row] = out->line_number;
    out->indptr[++out->row_count] = value_count;
    return SPARSE_TEXT_OK;
}

sparse_text_status sparse_text_parse(const char *text, int64_t size, int32_t max_index, sparse_text *out) {
    const char *end = text + size;
    out->indptr[0] = out->row_count = 0;
    for (const char *p = text; p < end; out->line_number++) {
        p = skip_blanks(p);
        const sparse_text_status status = is_row_end(*p) ? SPARSE_TEXT_OK : read_row(&p, max_index, out);
        if (status != SPARSE_TEXT_OK) {
            out->error_offset = p - text;
            return status;
        }
        while (!is_line_end(*p))
            p++;
        p += *p == '\r' && p + 1 < end && p[1] == '\n' ? 2 : 1;
    }
    return SPARSE_TEXT_OK;
}
