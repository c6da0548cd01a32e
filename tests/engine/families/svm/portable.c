/* Solves one problem without Python, for compilers and CPUs on which only the C core can run.
 * Exits with status 0 if the KKT conditions hold on every instruction set that the CPU supports. */
#include "svm.h"
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROW_COUNT = 320, FEATURE_COUNT = 3, C_COUNT = 3, CACHE_CAPACITY = 100 * ROW_COUNT };
static float x[ROW_COUNT][FEATURE_COUNT];
static double y[ROW_COUNT], squared_norms[ROW_COUNT];
static int32_t point_indices[ROW_COUNT];
static const svm_kernel kernel = {.type = SVM_RBF, .gamma = 0.5};
static const double c_values[C_COUNT] = {1, 30, 1000};

static double compute_kkt_violation(const double *signed_alpha, double C) {
    double gmax = -INFINITY, gmin = INFINITY;
    for (int i = 0; i < ROW_COUNT; i++) {
        double gradient = y[i];
        for (int j = 0; j < ROW_COUNT; j++) {
            double squared_distance = 0;
            for (int k = 0; k < FEATURE_COUNT; k++)
                squared_distance += pow((double)x[i][k] - x[j][k], 2);
            gradient -= signed_alpha[j] * exp(-kernel.gamma * squared_distance);
        }
        gmax = signed_alpha[i] < fmax(0, C * y[i]) ? fmax(gmax, gradient) : gmax;
        gmin = signed_alpha[i] > fmin(0, C * y[i]) ? fmin(gmin, gradient) : gmin;
    }
    return gmax - gmin;
}

static int check_solver(int instruction_set) {
    static double results[C_COUNT][SVM_INFO_SIZE + 2 * ROW_COUNT];
    double state[SVM_STATE_COUNTER_COUNT + 4 * ROW_COUNT] = {0};
    int32_t cancel_flag = 0;
    svm_points points = {instruction_set,
                         ROW_COUNT,
                         FEATURE_COUNT,
                         .uses_distance = 1,
                         .values = *x,
                         .squared_norms = squared_norms,
                         .cancel_flag = &cancel_flag};
    svm_dual dual = {ROW_COUNT, point_indices, ROW_COUNT, ROW_COUNT, y, y};
    svm_path path = {C_COUNT, c_values, 1e-3, 1e7};
    int64_t workspace_size = svm_get_workspace_size(ROW_COUNT);
    float *workspace = malloc((workspace_size + CACHE_CAPACITY) * sizeof *workspace);
    svm_kernel_cache *cache = svm_kernel_cache_create(&points, &kernel, &dual, 0, ROW_COUNT,
                                                      workspace + workspace_size, CACHE_CAPACITY, 1);
    int passed = workspace && cache && svm_solve(cache, &path, state, *results, workspace) == SVM_DONE;
    for (int c_index = 0; passed && c_index < C_COUNT; c_index++) {
        double violation = compute_kkt_violation(results[c_index] + SVM_INFO_SIZE, c_values[c_index]);
        printf("instruction set %d, C = %g: violation %.2g\n", instruction_set, c_values[c_index], violation);
        passed = results[c_index][SVM_INFO_CONVERGED] && violation < 3e-3;
    }
    svm_kernel_cache_destroy(cache);
    free(workspace);
    return passed;
}

int main(void) {
    for (int i = 0; i < ROW_COUNT; i++) {
        point_indices[i] = i;
        y[i] = i % 2 ? 1 : -1;
        for (int k = 0; k < FEATURE_COUNT; k++) {
            x[i][k] = 0.3 * y[i] + sin((i + 1.0) * (i + 7.0) * (k + 1));
            squared_norms[i] += x[i][k] * x[i][k];
        }
    }
    for (int instruction_set = SVM_BASELINE; instruction_set <= SVM_AVX512; instruction_set++)
        if (svm_supports_instruction_set(instruction_set) && !check_solver(instruction_set))
            return 1;
    return 0;
}
