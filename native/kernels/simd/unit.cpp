// Compiled once for each instruction set, named by RUNNER_ISA. RUNNER_TABLE is the only
// symbol that leaves this unit, so nothing here may use a template of the standard library.
#include "kernels/simd/adam.hpp"
#include "kernels/simd/advantages.hpp"
#include "kernels/simd/cells.hpp"
#include "kernels/simd/functions.hpp"
#include "kernels/simd/heads.hpp"
#include "kernels/simd/multiply.hpp"
#include "kernels/simd/rows.hpp"

#define RUNNER_QUOTE_NOW(name) #name
#define RUNNER_QUOTE(name) RUNNER_QUOTE_NOW(name)

namespace runner {

extern const Kernels RUNNER_TABLE;
constinit const Kernels RUNNER_TABLE{.name = RUNNER_QUOTE(RUNNER_ISA),
                                     .multiply = multiply,
                                     .scale_rows = scale_rows,
                                     .activate = activate,
                                     .product_of = product_of,
                                     .back_through = back_through,
                                     .min_gru = min_gru,
                                     .min_gru_back = min_gru_back,
                                     .lstm = lstm,
                                     .lstm_back = lstm_back,
                                     .copy_columns = copy_columns,
                                     .transpose = transpose,
                                     .sum_rows = sum_rows,
                                     .combine = combine,
                                     .column_moments = column_moments,
                                     .sum_squares = sum_squares,
                                     .uniforms = uniforms,
                                     .normal_quantiles = normal_quantiles,
                                     .add_outer = add_outer,
                                     .sample = sample,
                                     .advantages = advantages,
                                     .adam = adam,
                                     .burn = burn,
                                     .heads = kHeads,
                                     .head_count = sizeof(kHeads) / sizeof(Head),
                                     .functions = kFunctions,
                                     .function_count = sizeof(kFunctions) / sizeof(Function)};

}  // namespace runner
