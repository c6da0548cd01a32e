/* A parser for LIBSVM's text format: one row per line, as `label [qid:n] index:value ... [# comment]`.
 * cffi reads this file unmodified, so it contains only declarations. */

typedef enum {
    SPARSE_TEXT_OK,
    SPARSE_TEXT_BAD_LABEL,
    SPARSE_TEXT_BAD_PAIR,
    SPARSE_TEXT_BAD_VALUE,
    SPARSE_TEXT_INDEX_ORDER,
    SPARSE_TEXT_INDEX_LIMIT
} sparse_text_status;

/* The caller allocates the arrays. A text of n bytes contains at most n / 2 rows and n / 4 values. */
typedef struct {
    double *labels;  /* NaN for a row that starts with an index:value pair */
    double *qids;    /* NaN for a row without a qid */
    int64_t *lines;  /* the line number of each row */
    int64_t *indptr; /* (row_count + 1,) CSR row offsets into `indices` and `values` */
    int32_t *indices;
    double *values;
    int64_t row_count;
    int64_t line_number;  /* in: of the first line; out: of the next line, or of the invalid line */
    int64_t error_offset; /* byte offset of the invalid token */
} sparse_text;

/* Parse `size` bytes of complete lines: the last byte must be a line feed or a carriage return. */
sparse_text_status sparse_text_parse(const char *text, int64_t size, int32_t max_index, sparse_text *out);
