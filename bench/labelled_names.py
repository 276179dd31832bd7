"""Score the name parser on the labelled sets: `python -m bench.labelled_names [FILE]...`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nooklet.releases.names import parse_name

SETS = sorted((Path(__file__).parent.parent / "tests/releases/names/labelled").glob("*.txt"))


class Fields(NamedTuple):
    """The six fields, as a label writes them."""

    title: str
    episodes: str
    quality: str
    languages: str
    group: str
    edition: str


def labelled(path: Path) -> Iterator[tuple[str, Fields]]:
    for line in path.read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            name, *fields = (each.strip() for each in line.rsplit("|", 6))
            label = Fields(*fields)
            yield name, label._replace(languages=_joined(*sorted(label.languages.split())))


def read(name: str) -> Fields:
    parsed = parse_name(name)
    numbers = _span("S", parsed.seasons) + _span("E", parsed.episodes) + "*" * bool(parsed.irregular)
    revision = parsed.quality.revision
    return Fields(
        _joined(parsed.title, parsed.year),
        _joined(numbers, parsed.air_date),
        _joined(parsed.quality.resolution, parsed.source, revision and f"+{revision}"),
        _joined(*sorted(parsed.languages)),
        parsed.group or "",
        parsed.edition or "",
    )


def misread(path: Path) -> dict[str, list[str]]:
    """Each name that is wrong in any field, with what is wrong."""
    pairs = {name: zip(Fields._fields, read(name), label, strict=True) for name, label in labelled(path)}
    wrong = {
        name: [f"{field} {got!r}, labelled {right!r}" for field, got, right in fields if got != right]
        for name, fields in pairs.items()
    }
    return {name: faults for name, faults in wrong.items() if faults}


def _joined(*parts: object) -> str:
    return " ".join(str(part) for part in parts if part)


def _span(letter: str, numbers: tuple[int, ...]) -> str:
    if len(numbers) > 1 and numbers == tuple(range(numbers[0], numbers[-1] + 1)):
        return f"{letter}{numbers[0]}-{numbers[-1]}"
    return "".join(f"{letter}{number}" for number in numbers)


def main() -> None:
    for path in map(Path, sys.argv[1:] or SETS):
        count, wrong = len(list(labelled(path))), misread(path)
        print(f"{path.name}: {count - len(wrong)} of {count} right ({1 - len(wrong) / count:.1%})")
        for name, faults in wrong.items():
            print(f"  {name}: {'; '.join(faults)}")


if __name__ == "__main__":
    main()
