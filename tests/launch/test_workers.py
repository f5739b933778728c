from runner.launch.workers import Share, share_out, visible_gpus


def test_workers_that_fill_the_cores_get_their_own():
    assert share_out(2, 2, [4, 5, 6, 7, 8], []) == [Share((4, 5), None), Share((6, 7), None)]


def test_too_few_workers_or_too_many_are_not_pinned():
    for count in (1, 5):
        assert share_out(count, 1, range(4), []) == [Share((), None)] * count


def test_workers_take_the_visible_gpus_in_turn():
    gpus = visible_gpus(2, {"CUDA_VISIBLE_DEVICES": "3,GPU-a"})
    assert [share.gpu for share in share_out(3, 1, [], gpus)] == ["3", "GPU-a", "3"]
    assert visible_gpus(2, {}) == ["0", "1"]
