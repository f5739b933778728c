defaults: [dqn, _self_]

_target_: runner.algos.dqn.Rainbow

n_step: 3
priority_alpha: 0.6
double: true
duelling: true
noisy: true
loss: c51
exploration_start: 0.0
exploration_end: 0.0
