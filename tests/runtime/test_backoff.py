from nooklet.runtime.backoff import Backoff


def test_the_last_delay_repeats():
    assert [Backoff(1, 5, 30).delay(failures) for failures in (0, 1, 2, 3, 10**9)] == [1, 5, 30, 30, 30]


def test_an_exponential_backoff_grows_up_to_its_limit():
    assert Backoff.exponential(1, 10).delays == (1, 2, 4, 8, 10)
    assert Backoff.exponential(1, 16, factor=4).delays == (1, 4, 16)
    assert Backoff.exponential(20, 10).delays == (10,)
    assert Backoff.exponential(0, 10).delay(7) == 0
