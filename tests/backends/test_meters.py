import torch

from runner.backends.meters import Meters


def test_a_metric_that_two_branches_log_is_averaged_over_both():
    meters, cpu = Meters(), torch.device("cpu")
    plain, extended = meters.totals(["loss"], cpu), meters.totals(["loss", "extra"], cpu)
    plain.sums += 3
    extended.sums += torch.tensor([5.0, 7.0])
    plain.count, extended.count = 3, 1
    assert meters.take_means() == {"loss": 2, "extra": 7}
