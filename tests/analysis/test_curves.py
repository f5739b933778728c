from runner.analysis.curves import curve


def test_seeds_with_different_records_are_aggregated_where_all_have_begun():
    early = [{"seconds": x, "return": 10 * x} for x in (1, 3)]
    late = [{"seconds": 0}, *({"seconds": x, "return": 0} for x in (2, 4))]
    joined = curve([early, late], "return", "seconds")
    assert joined.x.tolist() == [2, 3, 4]
    assert joined.y.tolist() == [10, 15, 15]
    assert joined.band.tolist() == [[0, 0, 0], [20, 30, 30]]


def test_a_long_run_is_averaged_down_so_that_no_record_is_skipped():
    records = [{"step": step, "return": 1000.0 * (step == 4321)} for step in range(10_000)]
    line = curve([records], "return", "step")
    assert (len(line.y), line.y.sum()) == (100, 10)
