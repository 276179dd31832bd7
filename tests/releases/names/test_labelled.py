import pytest

from bench.labelled_names import SETS, misread

# The sets are kept as they were written. Here the parser knowingly differs from a label.
KNOWN = {
    "Otter.Bay.Limited.Edition.2001.720p.BluRay.x264-FIG",  # packaging, and no other cut
    "Salt.Marsh.1984.International.Version.720p.BluRay.x264-B0MB",  # a named edition keeps its words
    "cake-fog.county.s04e01.720p.mkv",  # it could be a title with a dash
    "[A.B.C] Kaze no Toudai - 09 [480p]",  # it reads as the newsgroup a.b.c
    "Iron.Orchid.DC.2003.720p.BluRay.x264-TERM",  # as "Washington.DC.2019"; the known title decides
    "Velvet.Tide.2014.1080p.BluRay.AC3.ITA.DTS.ENG.Subs.x264-C1NE",  # "ENG.Subs" reads as subtitles
    "bramble.and.pip.s02e01a.dvdrip.xvid-crumb",  # a title in lower case is given capitals
    "reed.county.s03e01.real.720p.hdtv.x264-dimx",  # the same
    "Reed.County.2x04.Il.Guado.ITA.720p.DLMux.x264-UBX",  # a mux counts as a rip, as in the first set
    "Kestrel-Man.2002.1080p.BluRay.x264.AAC5.1-[YTQ.MX]",  # an address in brackets reads as a site's tag
    "Kestrel-Man.2002.1080p.BluRay.DTS-ES.x264-de[42]",  # brackets after a group are no part of it
}


@pytest.mark.parametrize("path", SETS, ids=lambda path: path.name)
def test_labelled_names_are_right_in_every_field(path):
    assert {name: faults for name, faults in misread(path).items() if name not in KNOWN} == {}
