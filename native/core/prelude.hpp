// The one header that an env includes. docs/envs.md describes the contract.
#pragma once

#include "core/base.hpp"
#include "core/canvas.hpp"
#include "core/random.hpp"

namespace runner {

struct Spec {
  int observation_size;
  float observation_low, observation_high;
  int actions;    // an action is an integer from 0 to actions - 1
  int max_steps;  // an episode that lasts this long is truncated
  int picture_width, picture_height;
};

struct Outcome {
  float reward;
  bool terminated;
};

}  // namespace runner
