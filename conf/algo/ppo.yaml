_target_: runner.algos.ppo.PPO

horizon: 32  # The number of steps that each env takes in one rollout. The batch size is this times
  # `env.num_envs`.
minibatch_size: 512  # The number of samples in one gradient step, at most the batch size. If it
  # does not divide the batch size, the last minibatch is smaller.
epochs: 1.0  # The number of passes over each batch. With a fraction such as 1.42, the last
  # pass is partial, and the updates average that number.
kl_limit: null  # An update stops early at the first minibatch whose KL divergence exceeds this.

gamma: 0.99  # The discount factor.
gae_lambda: 0.95  # The lambda of generalised advantage estimation (GAE).
normalise_advantages: true  # Whether to scale the advantages to mean 0 and standard deviation 1,
  # over the whole batch.
vtrace: false  # Whether to recompute the advantages with V-trace before each minibatch.
vtrace_rho_clip: 1.0  # V-trace's upper limit on the probability ratio that weights a step's TD
  # error.
vtrace_c_clip: 1.0  # V-trace's upper limit on the probability ratio in the trace.
priority_alpha: 0.0  # The priority exponent for sampling segments (one env's steps in a rollout).
  # 0 shuffles the batch as usual.
priority_beta: 0.4  # The initial exponent of the importance weights. It rises to 1 over the run.

reward_clip: null  # For learning, rewards are clipped to plus or minus this value. Logged returns
  # use the raw rewards.
reward_scale: 1.0  # For learning, rewards are multiplied by this, after `algo.reward_clip`.
normalise_rewards: false  # Whether to also divide rewards by the running standard deviation of the
  # discounted return.

clip: 0.2  # The surrogate loss clips the probability ratio to 1 plus or minus this value.
value_clip: null  # The clip range of the value loss, around the value that was predicted during the
  # rollout.
value_weight: 1.0  # The coefficient of the value loss, which is half the squared error.
entropy_weight: 0.005  # The coefficient of the entropy bonus.
entropy_schedule: constant  # The schedule of `algo.entropy_weight`. `linear` and `cosine` decay to
  # 0 over the run.

learning_rate: 0.003  # Adam's initial learning rate. Muon uses a multiple of it.
schedule: cosine  # The schedule of the learning rate. `linear` and `cosine` decay to 0 over the
  # run.
optimiser:
  name: muon  # The optimiser. `muon` uses Muon for the hidden weight matrices, and Adam for all
    # other parameters.
  beta1: 0.9  # Adam's decay rate for the first moment.
  beta2: 0.999  # Adam's decay rate for the second moment.
  epsilon: 1.0e-8  # The constant that Adam adds to its denominator.
  max_gradient_norm: 1.0  # The global norm of the gradient is clipped to this value.
  muon_momentum: 0.9  # Muon's Nesterov momentum.
  muon_rate: 8.0  # Muon's learning rate, as a multiple of `algo.learning_rate`.
