"""`/api/profiles`: what is wanted of a release."""

from collections.abc import Iterable
from typing import Annotated

import apsw
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace
from quart import Blueprint
from quart_schema import validate_request

from nooklet.releases.languages import language_code
from nooklet.releases.matching import tag_words
from nooklet.releases.qualities import RESOLUTIONS, Profile, Resolution, Source
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault
from nooklet.store import profiles
from nooklet.web import access
from nooklet.web.api import resources, validation
from nooklet.web.api.replies import ApiError, Done, not_found, replies
from nooklet.web.api.resources import change_settings
from nooklet.web.api.validation import Name, clean_text
from nooklet.web.context import application

routes = Blueprint("profiles", __name__, url_prefix="/api/profiles")
Words = Annotated[list[Name], Meta(max_length=200)]
Rate = Annotated[int, Meta(ge=0, le=10**13)]
_ONE = f"/<int(max={2**63 - 1}):profile_id>"


class ProfileList(Struct):
    items: list[Profile]
    total: int


class ProfileChange(Struct, kw_only=True, forbid_unknown_fields=True):
    """A field that is left out stays as it is, or in a new profile has its default."""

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


@routes.get("")
@replies(ProfileList)
async def listing() -> ProfileList:
    """The four built-in profiles, then the added ones."""
    items = await application().database.read(profiles.load)
    return ProfileList(items, len(items))


@routes.get(_ONE)
@replies(Profile)
async def show(profile_id: int) -> Profile:
    """One profile."""
    return await application().database.read(lambda db: _existing(db, profile_id))


@routes.post("")
@access.admin_only
@validate_request(ProfileChange)
@replies(Profile, 201)
async def add(data: ProfileChange) -> Profile:
    """Add a profile. Only its name is required."""

    def work(tx: Transaction) -> tuple[Profile, str]:
        validation.require_below_limit(len(profiles.load(tx.db)), "profiles")
        new = _revised(tx.db, Profile(name=""), data)
        return replace(new, id=profiles.add(tx, new)), new.name

    return await change_settings("profile.added", work)


@routes.patch(_ONE)
@access.admin_only
@validate_request(ProfileChange)
@replies(Profile)
async def edit(profile_id: int, data: ProfileChange) -> Profile:
    """Change a profile. It counts from the next search."""

    def work(tx: Transaction) -> tuple[Profile, str]:
        old = _existing(tx.db, profile_id)
        profiles.save(tx, new := _revised(tx.db, old, data))
        changed = resources.changed_fields(old, new)
        return new, f"{new.name}: {', '.join(changed)}" if changed else ""

    return await change_settings("profile.changed", work)


@routes.delete(_ONE)
@access.admin_only
@replies(Done)
async def remove(profile_id: int) -> Done:
    """Remove a profile that no title or request uses."""

    def work(tx: Transaction) -> tuple[Done, str]:
        profile = _existing(tx.db, profile_id)
        if profile.is_built_in:
            raise ApiError(409, "conflict", "A built-in profile can be changed, but not removed.")
        if not profiles.remove(tx, profile_id):
            raise ApiError(409, "conflict", f"A title or a request uses the profile {profile.name}.")
        return Done(), profile.name

    return await change_settings("profile.removed", work)


def _existing(db: apsw.Connection, profile_id: int) -> Profile:
    if profile := profiles.get(db, profile_id):
        return profile
    raise not_found("profile")


def _revised(db: apsw.Connection, old: Profile, data: ProfileChange) -> Profile:
    new = replace(old, **validation.given_fields(data))
    new = replace(
        new,
        name=clean_text(new.name, "The name"),
        resolutions=tuple(each for each in RESOLUTIONS if each in new.resolutions),
        sources=tuple(each for each in reversed(Source) if each in new.sources),
        languages=tuple(dict.fromkeys(_language(each) for each in _filled(new.languages))),
        preferred_words=_distinct(new.preferred_words),
        forbidden_words=_distinct(new.forbidden_words),
        min_bytes_per_hour=new.min_bytes_per_hour or None,
        max_bytes_per_hour=new.max_bytes_per_hour or None,
    )
    if new.is_built_in:
        new = _with_fitting_cutoff(new, data)
    _refuse_contradictions(new)
    if any(each.id != new.id and each.name.casefold() == new.name.casefold() for each in profiles.load(db)):
        raise ApiError(409, "conflict", f"There is already a profile named {new.name}.")
    return new


def _with_fitting_cutoff(profile: Profile, data: ProfileChange) -> Profile:
    """A built-in profile comes with a cutoff. One that a change leaves out follows what the profile takes."""
    resolution, source = profile.cutoff_resolution, profile.cutoff_source
    if data.cutoff_resolution is UNSET and resolution and profile.resolutions:
        lower = (each for each in profile.resolutions if each <= resolution)
        profile = replace(profile, cutoff_resolution=next(lower, profile.resolutions[-1]))
    if data.cutoff_source is UNSET and (not resolution or source not in profile.sources):
        profile = replace(profile, cutoff_source=None)
    return profile


def _filled(entries: Iterable[str]) -> list[str]:
    return [clean_text(each, "A word") for each in entries if each.strip()]


def _language(text: str) -> str:
    if code := language_code(text):
        return code
    raise ConfigurationFault(
        f"“{text}” is no language that Nooklet knows: give its English name or its code."
    )


def _distinct(entries: Iterable[str]) -> tuple[str, ...]:
    kept: dict[str, str] = {}
    for entry in _filled(entries):
        if not (words := tag_words(entry)):
            raise ConfigurationFault(f"“{entry}” has no letter or digit. Words are plain text, not patterns.")
        kept.setdefault(" ".join(words), entry)
    return tuple(kept.values())


def _refuse_contradictions(profile: Profile) -> None:
    if not profile.resolutions or not profile.sources:
        raise ConfigurationFault("A profile must take at least one resolution and one source.")
    forbidden = [tag_words(each) for each in profile.forbidden_words]
    if both := [each for each in profile.preferred_words if tag_words(each) in forbidden]:
        raise ConfigurationFault(f"“{both[0]}” cannot be both preferred and forbidden.")
    least, most = profile.min_bytes_per_hour, profile.max_bytes_per_hour
    if least and most and least > most:
        raise ConfigurationFault("The smallest size is above the largest.")
    if profile.cutoff_source and not profile.cutoff_resolution:
        raise ConfigurationFault("An upgrade cutoff needs a resolution as well as a source.")
    if profile.cutoff_resolution not in (None, *profile.resolutions) or profile.cutoff_source not in (
        None,
        *profile.sources,
    ):
        raise ConfigurationFault(
            "The upgrade cutoff must be a resolution and a source that the profile takes."
        )
