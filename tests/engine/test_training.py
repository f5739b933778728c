"""Whole runs of a user's network and loss: threads, resumes and extra outputs."""

import pytest
import torch
from torch import nn

import runner
from runner.algos.dqn import DQN
from runner.algos.ppo import PPO, ppo_loss
from runner.algos.sac import SAC
from tests.engine.training import STEPS_PER_UPDATE, Plain, observed, trained, trained_as_in_torch


class Regularised(Plain):
    def __init__(self, config, spaces):
        super().__init__(config, spaces)
        self.block = nn.Sequential(nn.BatchNorm1d(16), nn.Tanh(), nn.Dropout(0.3))


class Recurrent(Plain):
    state_size = 16

    def __init__(self, config, spaces):
        super().__init__(config, spaces)
        self.cell = nn.GRUCell(16, 16)

    def forward(self, observations, state, starts):
        states = []
        for inputs, start in zip(self.encoder(observations), starts, strict=True):
            states.append(state := self.cell(inputs, state * ~start[:, None]))
        outputs = self.head(hidden := torch.stack(states))
        return outputs[..., :-1], outputs[..., -1], state, {"decoded": self.decoder(hidden)}


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_dropout_and_batch_norm_give_the_same_weights_on_any_threads_and_across_a_resume(
    train, algorithm
):
    def run(*overrides, **keywords):
        return trained(train, algorithm, *overrides, network=Regularised, **keywords)

    whole, threaded = run(), run("threads=2")
    stopped = run(callback=lambda record, _: record["step"] >= 2 * STEPS_PER_UPDATE)
    resumed = observed(lambda keep: runner.resume(stopped.result, callback=keep, allow_import=True))
    assert whole.in_torch == threaded.in_torch == resumed.in_torch == []
    assert len(resumed.records) == 2
    assert whole.weights["block.0.running_mean"].any()
    torch.testing.assert_close(threaded.weights, whole.weights, atol=0, rtol=0)
    torch.testing.assert_close(resumed.weights, whole.weights, atol=0, rtol=0)


def with_decoding(results, decoded):
    """Adds a term to the first result, which is the one that is minimised."""
    error, first = (decoded - 1).square().mean(), next(iter(results))
    return results | {first: results[first] + error, "decoding": error}


class DecodingPPO(PPO):
    def loss(self, choice, values, **rest):
        return with_decoding(ppo_loss(choice, values, **rest), choice.extras["decoded"])


class DecodingDQN(DQN):
    def objective(self, online, target, observations, **batch):
        online(observations, extras=(found := {}))
        results = super().objective(online, target, observations, **batch)
        return with_decoding(results, found["decoded"])


class DecodingSAC(SAC):
    def actor_objective(self, policy, critics, temperature, observations, noise):
        policy(observations, extras=(found := {}))
        results = super().actor_objective(policy, critics, temperature, observations, noise)
        return with_decoding(results, found["decoded"])


@pytest.mark.parametrize(
    ("algorithm", "network"),
    [(DecodingPPO, Plain), (DecodingPPO, Recurrent), (DecodingDQN, Plain), (DecodingSAC, Plain)],
)
def test_a_loss_on_extra_outputs_is_fused_and_trains_as_in_torch(train, algorithm, network):
    fused, plain = trained_as_in_torch(train, algorithm, network=network)
    assert fused.in_torch == []
    errors = [record["decoding"] for record in fused.records if "decoding" in record]
    assert errors[-1] < errors[0]
    assert errors[-1] == pytest.approx(plain.records[-1]["decoding"], abs=1e-4)
