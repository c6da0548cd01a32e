/* Defines KERNEL_TABLE for vectors of LANES floats. */
#include "glm_simd_algebra.h"
#include "glm_simd_loss.h"
#include "glm_simd_quantize.h"
#include "glm_simd_sparse.h"

const GlmKernels KERNEL_TABLE = {
    .dot = dot,
    .dot_batch = dot_batch,
    .add_scaled = add_scaled,
    .add_scaled_batch = add_scaled_batch,
    .max_abs = max_abs,
    .assign_scaled = assign_scaled,
    .rotate_batch = rotate_batch,
    .quantize_tile = quantize_tile,
    .quantize_vector = quantize_vector,
    .dot_quantized = dot_quantized,
    .evaluate_loss = evaluate_loss,
    .multiply_curvature = multiply_curvature,
    .multiply_sparse = multiply_sparse,
};
