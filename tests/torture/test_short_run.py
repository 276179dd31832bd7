import pytest

from tests.torture.blows import KILLS
from tests.torture.drives import Refusing
from tests.torture.rig import Rig
from tests.torture.rounds import Round, new_tally, tell


@pytest.mark.timeout(900)
def test_mixed_work_survives_a_fault_of_each_kind(tmp_path):
    with Rig.inside(tmp_path, Refusing) as rig:
        complaints = Round(rig, seed=1, tally=(tally := new_tally())).play(kills=len(KILLS))

    print(*tell(tally), sep="\n")
    assert complaints == [], rig.places.log.read_text()[-20_000:]
    assert (len(tally["kills"]), len(tally["other faults"])) == (6, 10)
    assert tally["looks"]["with several transfers"]
