from nooklet.youtube import layouts
from tests.support.youtube import at


def test_the_hundredth_video_of_a_day_gets_a_number_that_no_other_day_has():
    given = []

    def highest(season, numbers):
        return max((episode for _, episode in given if episode in numbers), default=None)

    for day in ("2024-01-01", "2024-10-11"):
        given += (layouts.next_on_day(at(day), highest) for _ in range(102))

    codes = [layouts.episode_code(number) for number in given]
    assert codes[98:103] == [
        "S2024E010199",
        "S2024E01010100",
        "S2024E01010101",
        "S2024E01010102",
        "S2024E101101",
    ]
    assert len(set(given)) == 204
