"""Whether a search has found what it was after. Ranking has the last word; this only saves requests."""

from nooklet.releases.known_words import parse_for
from nooklet.releases.listings import Release
from nooklet.releases.matching import names_title
from nooklet.releases.numbering import slots_released
from nooklet.releases.titles import Slot, Title


def fits(title: Title, slot: Slot, release: Release) -> bool:
    """It blocks."""
    parsed = parse_for(release.name, title)
    if not parsed.title or not names_title(parsed.title, parsed.year, title):
        return False
    slots = slots_released(parsed, title)
    if not slot.is_season:
        return slot in slots and not (parsed.seasons and not parsed.episodes)
    if parsed.seasons:
        return slot.season in parsed.seasons and not parsed.episodes
    return sum(each.season == slot.season for each in slots) > 1
