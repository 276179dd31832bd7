import pytest

from bench.labelled_names import SETS, misread

# The sets are kept as they were written. Here the parser knowingly differs from a label.
KNOWN = {
    "Otter.Bay.Limited.Edition.2001.720p.BluRay.x264-FIG",  # packaging, and no other cut
}


@pytest.mark.parametrize("path", SETS, ids=lambda path: path.name)
def test_labelled_names_are_right_in_every_field(path):
    assert {name: faults for name, faults in misread(path).items() if name not in KNOWN} == {}
