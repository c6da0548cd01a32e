/* Defines the SimdKernels table named SIMD_TABLE for vectors of LANES floats.
 * simd_baseline.c, simd_avx2.c and simd_avx512.c each include this file once. */
#include "simd_expansion.h"
#include "simd_kernel_rows.h"
#include "simd_kkt.h"
#include "simd_linear.h"
#include "simd_newton.h"
#include "simd_smo.h"

const SimdKernels SIMD_TABLE = {
    .compute_pairwise_rows = compute_pairwise_rows,
    .apply_kernel = apply_kernel,
    .plan_gather = plan_gather,
    .gather_by_plan = gather_by_plan,
    .accumulate_rows = accumulate_rows,
    .run_smo = run_smo,
    .check_kkt_conditions = check_kkt_conditions,
    .cholesky_floats = &cholesky_floats,
    .cholesky_doubles = &cholesky_doubles,
    .compute_dot = compute_dot,
    .add_scaled = add_scaled,
    .compute_primal_weights = compute_primal_weights,
    .add_projections = add_projections,
    .compute_strip_distances = compute_strip_distances,
    .evaluate_expansion = evaluate_expansion,
};
