#include "vote.h"
#include "svm.h"
#include <stdlib.h>
#include <string.h>

static void add_pair_votes(size_t sample_count, const double *sums_i, const double *sums_j, double rho,
                           double *restrict votes_i, double *restrict votes_j) {
    for (size_t s = 0; s < sample_count; s++) {
        double vote_for_i = sums_i[s] + sums_j[s] > rho ? 1 : 0;
        votes_i[s] += vote_for_i;
        votes_j[s] -= vote_for_i - 1;
    }
}

int svm_vote(int class_count, int model_count, int sample_count, const double *sums, const double *rho,
             int32_t *predicted_classes, double *decision_values) {
    size_t length = sample_count, coef_row_count = class_count - 1;
    double *votes = malloc((class_count * length + 1) * sizeof *votes);
    if (!votes)
        return SVM_NO_MEMORY;
    for (size_t model = 0; model < (size_t)model_count; model++, predicted_classes += length) {
        memset(votes, 0, class_count * length * sizeof *votes);
        for (size_t i = 0; i < coef_row_count; i++)
            for (size_t j = i + 1; j <= coef_row_count; j++, rho++) {
                const double *sums_i = sums + ((i * model_count + model) * coef_row_count + j - 1) * length;
                const double *sums_j = sums + ((j * model_count + model) * coef_row_count + i) * length;
                add_pair_votes(length, sums_i, sums_j, *rho, votes + i * length, votes + j * length);
                for (size_t s = 0; decision_values && s < length; s++)
                    *decision_values++ = sums_i[s] + sums_j[s] - *rho;
            }
        for (size_t s = 0; s < length; s++) {
            predicted_classes[s] = 0;
            for (size_t i = 1; i <= coef_row_count; i++)
                predicted_classes[s] = votes[i * length + s] > votes[predicted_classes[s] * length + s]
                                           ? (int)i
                                           : predicted_classes[s];
        }
    }
    free(votes);
    return SVM_DONE;
}
