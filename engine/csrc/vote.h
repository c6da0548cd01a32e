/* One-vs-one voting. This header is public: cffi reads it without its preprocessor lines. */
#pragma once
#include <stdint.h>

/* Write each model's predicted class index for each sample, and the decision values unless `decision_values`
 * is NULL. A tie goes to the first class, as in LIBSVM. Return SVM_DONE or SVM_NO_MEMORY.
 *
 *     sums               (class_count, model_count, class_count - 1, sample_count), in LIBSVM's order
 *     rho                (model_count, pair_count)
 *     predicted_classes  (model_count, sample_count)
 *     decision_values    (model_count, pair_count, sample_count) */
int svm_vote(int class_count, int model_count, int sample_count, const double *sums, const double *rho,
             int32_t *predicted_classes, double *decision_values);
