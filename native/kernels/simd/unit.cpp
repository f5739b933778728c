// Compiled once for each instruction set, named by RUNNER_ISA. RUNNER_TABLE is the only
// symbol that leaves this unit, so nothing here may use a template of the standard library.
#include "kernels/simd/adam.hpp"
#include "kernels/simd/advantages.hpp"
#include "kernels/simd/interpret.hpp"
#include "kernels/simd/muon_matmul.hpp"
#include "kernels/simd/rows.hpp"

#define RUNNER_QUOTE_NOW(name) #name
#define RUNNER_QUOTE(name) RUNNER_QUOTE_NOW(name)

namespace runner {

extern const Kernels RUNNER_TABLE;
constinit const Kernels RUNNER_TABLE{.name = RUNNER_QUOTE(RUNNER_ISA),
                                     .multiply = multiply,
                                     .interpret = interpret,
                                     .transpose = transpose,
                                     .sum_rows = sum_rows,
                                     .combine = combine,
                                     .column_moments = column_moments,
                                     .sum_squares = sum_squares,
                                     .uniforms = uniforms,
                                     .normal_quantiles = normal_quantiles,
                                     .add_outer = add_outer,
                                     .advantages = advantages,
                                     .adam = adam,
                                     .burn = burn};

}  // namespace runner
