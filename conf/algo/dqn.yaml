_target_: runner.algos.dqn.DQN

horizon: 4  # steps of each env in a round
updates_per_step: 0.125  # updates for each env step, on average
minibatch_size: 64  # samples in one update
learning_starts: 1000  # env steps before the first update

capacity: 100_000  # transitions in the buffer
storage: auto  # of the buffer's observations; `auto` is as the env gives them
memory_budget: null  # bytes that each rank's buffer may take; `null` is whatever is free

gamma: 0.99
n_step: 1  # steps whose rewards are summed before the bootstrap
reward_clip: null
reward_scale: 1.0
priority_alpha: 0.0  # a priority is (|error| + epsilon)^alpha; 0 is uniform replay
priority_beta: 0.4
priority_epsilon: 1.0e-6  # that epsilon
hindsight: none  # replay samples as if a goal that their episode reached had been the wanted one
hindsight_share: 0.8  # of the samples, which get another goal

target_interval: 30  # updates between the target's moves
target_share: 1.0  # how far the target moves; 1 is a hard update

double: false  # the online network chooses the next action
duelling: false  # values are the state's plus advantages
noisy: false  # noisy layers
noisy_deviation: 0.5  # their first deviation, times the root of a layer's inputs
loss: mse  # the error of `c51` is the KL divergence
atoms: 51  # of C51's support
value_low: -10.0  # the support's lower end, in scaled rewards
value_high: 10.0  # the support's upper end

exploration_start: 1.0  # the first chance of a random action
exploration_end: 0.05  # the last chance of one; evaluation keeps it, unless `eval.greedy=true`
exploration_share: 0.2  # of the run, over which that chance falls

learning_rate: 0.003
schedule: cosine
optimiser:
  name: adam
  beta1: 0.9
  beta2: 0.999
  epsilon: 1.0e-8
  max_gradient_norm: 10.0
  muon_momentum: 0.9
  muon_rate: 8.0
