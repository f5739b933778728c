_target_: runner.algos.dqn.DQN

horizon: 4  # The number of steps that each env takes in one update, before the gradient steps.
updates_per_step: 0.125  # The average number of gradient steps for each collected transition.
minibatch_size: 64  # The number of samples in one gradient step.
learning_starts: 1000  # The number of env steps before the first gradient step.

capacity: 100_000  # The number of transitions that the replay buffer holds.
storage: auto  # The type in which the buffer stores observations. `auto` is `uint8` for uint8
  # observations, and otherwise `float32`.
memory_budget: null  # The most bytes that each rank's buffer may use. `null` allows all free
  # memory.

gamma: 0.99
n_step: 1  # The number of rewards that are summed before bootstrapping (n-step returns).
reward_clip: null
reward_scale: 1.0
priority_alpha: 0.0  # The exponent of prioritised replay: a priority is (|TD error| +
  # epsilon)^alpha. 0 samples uniformly.
priority_beta: 0.4
priority_epsilon: 1.0e-6  # The epsilon that is added to the absolute TD error in a priority.
hindsight: none  # How hindsight replay chooses a sample's new goal: from a random step of its
  # episode at or after the sample (`future`), or from the episode's newest stored step (`final`).
hindsight_share: 0.8  # The fraction of the samples that hindsight replay gives a new goal.

target_interval: 30  # The number of gradient steps between updates of the target network.
target_share: 1.0  # The Polyak coefficient (tau) of a target network update. 1 copies the weights.

double: false  # Whether to use double DQN, in which the online network chooses the next action.
duelling: false  # Whether to use a duelling network, whose Q-values are a state value plus
  # advantages.
noisy: false  # Whether to explore with noisy linear layers.
noisy_deviation: 0.5  # The scale of a noisy layer's noise. Its initial standard deviation is this
  # value / sqrt(the layer's input size).
action_gap: 0.0  # The coefficient of advantage learning, which widens the gap between the best
  # action's Q-value and the others'. 0 switches it off.
loss: mse  # The loss function. `c51` is distributional, and its priorities use the KL divergence as
  # the error.
atoms: 51  # The number of atoms in C51's support.
value_low: -10.0  # The lower end of C51's support, in units of scaled reward.
value_high: 10.0  # The upper end of C51's support, in units of scaled reward.

exploration_start: 1.0  # The initial epsilon, which is the probability of a random action.
exploration_end: 0.05  # The final epsilon. Evaluation uses it too, unless `eval.greedy=true`.
exploration_share: 0.2  # The fraction of the run over which epsilon falls linearly to its final
  # value.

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
