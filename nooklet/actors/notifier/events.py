"""Every event that notifies a user, with its topic and its wording, and the digest that stands for many.

An actor passes what one of these functions returns to `tx.send`, in the transaction that records the event.
"""

from collections import Counter
from collections.abc import Sequence

from nooklet.actors.messages import Announcement
from nooklet.actors.notifier.protocol import LONGEST_TEXT, NotificationText
from nooklet.actors.notifier.topics import TOPICS
from nooklet.store.notifications import PendingNotification

_LONGEST_LINE = 200
_LAST_LINE = "And {} more."


def download_imported(user_id: int, name: str) -> Announcement:
    return Announcement(user_id, "ready", "Ready to watch", f"{name} is in the library.")


def download_failed(user_id: int, name: str, reason: str | None) -> Announcement:
    return Announcement(user_id, "failed", "A download failed", f"{name}: {reason}")


def download_needs_attention(user_id: int, name: str, heading: str, reason: str) -> Announcement:
    return Announcement(user_id, "attention", heading, f"{name}: {reason}")


def request_ready(user_id: int, name: str, reason: str) -> Announcement:
    return Announcement(user_id, "ready", f"{name} is ready", reason)


def request_blocked(user_id: int, name: str, reason: str) -> Announcement:
    return Announcement(user_id, "attention", f"{name} needs you", reason)


def comic_needs_attention(user_id: int, name: str, reason: str | None) -> Announcement:
    return Announcement(user_id, "attention", "A comic needs you", f"{name}: {reason}")


def comics_quarantined(user_id: int, names: Sequence[str]) -> Announcement:
    return Announcement(user_id, "attention", "Corrupt comics are in quarantine", ", ".join(names))


def health_changed(user_id: int, heading: str, text: str) -> Announcement:
    return Announcement(user_id, "attention", heading, text)


def digest(pending: Sequence[PendingNotification]) -> NotificationText:
    """Make one notification of many that have piled up.

    It counts each topic, and then lists as many as fit: the most urgent first, and of those the newest.
    """
    counts, order = Counter[str](), list(reversed(TOPICS))
    for each in pending:
        counts[each.topic] += each.count
    topics = [topic for topic in order if counts[topic]]
    lines = [", ".join(f"{counts[topic]} {TOPICS[topic].counted_as}" for topic in topics) + "."]
    room = LONGEST_TEXT - len(lines[0]) - len(_LAST_LINE.format(counts.total())) - 1
    for each in sorted(pending, key=lambda each: (order.index(each.topic), -each.id)):
        line = " ".join(": ".join(filter(None, (each.heading, each.text))).split())[:_LONGEST_LINE]
        if (room := room - len(line) - 1) < 0:
            break
        lines.append(line)
    if unlisted := counts.total() - (len(lines) - 1):
        lines.append(_LAST_LINE.format(unlisted))
    heading = f"{counts.total()} notifications from Nooklet"
    return NotificationText(topics[0], heading, "\n".join(lines), is_digest=True)
