_target_: runner.algos.ppo.PPO

horizon: 32  # steps of each env in an update; the batch is `env.num_envs` times this
minibatch_size: 512  # at most the batch; where it does not divide it, the last minibatch is shorter
epochs: 1.0  # passes over each batch, on average: 1.42 and 0.5 work too
kl_limit: null  # ends an update's fit at a minibatch whose KL is above this

gamma: 0.99  # the discount
gae_lambda: 0.95  # GAE's lambda
normalise_advantages: true  # to mean 0 and deviation 1, over the batch
vtrace: false  # compute the advantages again before each minibatch, as V-trace does
vtrace_rho_clip: 1.0  # V-trace's limit on the ratio in a step's own error
vtrace_c_clip: 1.0  # V-trace's limit on the ratio in the trace
priority_alpha: 0.0  # the exponent of prioritised segments; 0 is a plain shuffle
priority_beta: 0.4  # the importance weights' exponent, which rises from this to 1 over the run

reward_clip: null  # learn from rewards cut to plus or minus this; reported returns stay raw
reward_scale: 1.0  # multiplies the rewards that are learnt from, after `algo.reward_clip`
normalise_rewards: false  # also divide rewards by the running deviation of the discounted return

clip: 0.2  # how far the probability ratio may move from 1
value_clip: null  # how far a value gains by moving from its old one
value_weight: 1.0  # of half the value's squared error
entropy_weight: 0.005  # of the entropy bonus
entropy_schedule: constant  # of that weight; `linear` and `cosine` fall to 0

learning_rate: 0.003  # Adam's rate, at the start of its schedule
schedule: cosine  # of the learning rate; `linear` and `cosine` fall to 0
optimiser:
  name: muon  # `muon` is Muon on the hidden matrices, and Adam on the rest
  beta1: 0.9  # Adam's decay of the gradient's mean
  beta2: 0.999  # Adam's decay of the gradient's square
  epsilon: 1.0e-8  # added to Adam's denominator
  max_gradient_norm: 1.0  # clips the whole gradient
  muon_momentum: 0.9  # Muon's Nesterov momentum
  muon_rate: 8.0  # Muon's rate, as a multiple of `algo.learning_rate`
