"""`/api/profiles`: the quality profiles, which say which releases are wanted."""

from collections.abc import Iterable
from typing import Annotated

import apsw
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace
from quart import Blueprint

from nooklet.releases.languages import language_code
from nooklet.releases.matching import tag_words
from nooklet.releases.qualities import RESOLUTIONS, Profile, Resolution, Source
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault
from nooklet.store import config
from nooklet.web.api import validation
from nooklet.web.api.replies import ApiError, replies
from nooklet.web.api.resources import SettingsResource
from nooklet.web.api.validation import Name, clean_text

routes = Blueprint("profiles", __name__, url_prefix="/api/profiles")
Words = Annotated[list[Name], Meta(max_length=200)]
Rate = Annotated[int, Meta(ge=0, le=10**13)]
_PROFILE_PATH = f"/<int(max={2**63 - 1}):profile_id>"


class ProfileList(Struct):
    items: list[Profile]
    total: int


class ProfileChange(Struct, kw_only=True, forbid_unknown_fields=True):
    """A profile to add, or a change to one.

    A field that is left out stays as it is, or in a new profile has its default.
    """

    name: Name | UnsetType = UNSET
    resolutions: list[Resolution] | UnsetType = UNSET
    sources: list[Source] | UnsetType = UNSET
    languages: Words | UnsetType = UNSET
    preferred_words: Words | UnsetType = UNSET
    forbidden_words: Words | UnsetType = UNSET
    min_bytes_per_hour: Rate | UnsetType | None = UNSET
    max_bytes_per_hour: Rate | UnsetType | None = UNSET
    cutoff_resolution: Resolution | UnsetType | None = UNSET
    cutoff_source: Source | UnsetType | None = UNSET
    proper_days: Annotated[int, Meta(ge=0, le=365)] | UnsetType = UNSET
    upgrades_found_files: bool | UnsetType = UNSET


class ProfileResource(SettingsResource[Profile]):
    """The quality profiles in Settings."""

    noun = audit_name = "profile"
    item_model, list_model = Profile, ProfileList
    add_model = edit_model = ProfileChange
    open_to_users = ("listing",)

    def load(self, db: apsw.Connection) -> list[Profile]:
        return config.load_profiles(db)

    def build(self, old: Profile | None, data: ProfileChange) -> Profile:
        new = replace(old or Profile(name=""), **validation.given_fields(data))
        new = replace(
            new,
            name=clean_text(new.name, "The name"),
            resolutions=tuple(each for each in RESOLUTIONS if each in new.resolutions),
            sources=tuple(each for each in reversed(Source) if each in new.sources),
            languages=tuple(dict.fromkeys(_parse_language(each) for each in _non_blank(new.languages))),
            preferred_words=_distinct_words(new.preferred_words),
            forbidden_words=_distinct_words(new.forbidden_words),
            min_bytes_per_hour=new.min_bytes_per_hour or None,
            max_bytes_per_hour=new.max_bytes_per_hour or None,
        )
        if new.is_built_in:
            new = _with_fitting_cutoff(new, data)
        _require_consistent(new)
        return new

    def conflict(self, entry: Profile, other: Profile) -> str | None:
        if entry.name.casefold() == other.name.casefold():
            return f"There is already a profile named {entry.name}."
        return None

    def save(self, tx: Transaction, old: Profile | None, new: Profile) -> Profile:
        if not old:
            return replace(new, id=config.add_profile(tx, new))
        config.save_profile(tx, new)
        return new

    def delete(self, tx: Transaction, entry: Profile) -> None:
        if entry.is_built_in:
            raise ApiError(409, "conflict", "A built-in profile can be changed, but not removed.")
        if not config.remove_profile(tx, entry.id):
            raise ApiError(409, "conflict", f"A title or a request uses the profile {entry.name}.")


ProfileResource.add_routes(
    routes,
    _PROFILE_PATH,
    listing="List the four built-in profiles, then the added ones.",
    add="Add a profile. Only its name is required.",
    edit="Change a profile. It counts from the next search.",
    remove="Remove a profile that no title or request uses.",
)


@routes.get(_PROFILE_PATH)
@replies(Profile)
async def show(profile_id: int) -> Profile:
    """Show one profile."""
    return await ProfileResource().get(profile_id)


def _with_fitting_cutoff(profile: Profile, data: ProfileChange) -> Profile:
    """Move a built-in profile's cutoff to a quality that it still takes, unless the change sets one."""
    resolution, source = profile.cutoff_resolution, profile.cutoff_source
    if data.cutoff_resolution is UNSET and resolution and profile.resolutions:
        lower = (each for each in profile.resolutions if each <= resolution)
        profile = replace(profile, cutoff_resolution=next(lower, profile.resolutions[-1]))
    if data.cutoff_source is UNSET and (not resolution or source not in profile.sources):
        profile = replace(profile, cutoff_source=None)
    return profile


def _non_blank(entries: Iterable[str]) -> list[str]:
    return [clean_text(each, "A word") for each in entries if each.strip()]


def _parse_language(text: str) -> str:
    if code := language_code(text):
        return code
    raise ConfigurationFault(
        f"“{text}” is not a language that Nooklet knows: give its English name or its code."
    )


def _distinct_words(entries: Iterable[str]) -> tuple[str, ...]:
    kept: dict[str, str] = {}
    for entry in _non_blank(entries):
        if not (words := tag_words(entry)):
            raise ConfigurationFault(f"“{entry}” has no letter or digit. Words are plain text, not patterns.")
        kept.setdefault(" ".join(words), entry)
    return tuple(kept.values())


def _require_consistent(profile: Profile) -> None:
    if not profile.resolutions or not profile.sources:
        raise ConfigurationFault("A profile must take at least one resolution and one source.")
    forbidden = [tag_words(each) for each in profile.forbidden_words]
    if both := [each for each in profile.preferred_words if tag_words(each) in forbidden]:
        raise ConfigurationFault(f"“{both[0]}” cannot be both preferred and forbidden.")
    minimum, maximum = profile.min_bytes_per_hour, profile.max_bytes_per_hour
    if minimum and maximum and minimum > maximum:
        raise ConfigurationFault("The smallest size is above the largest.")
    if profile.cutoff_source and not profile.cutoff_resolution:
        raise ConfigurationFault("An upgrade cutoff needs a resolution as well as a source.")
    takes_resolution = profile.cutoff_resolution in (None, *profile.resolutions)
    if not takes_resolution or profile.cutoff_source not in (None, *profile.sources):
        raise ConfigurationFault(
            "The upgrade cutoff must be a resolution and a source that the profile takes."
        )
