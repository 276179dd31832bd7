"""One notification in place of many that have piled up."""

from collections import Counter
from collections.abc import Sequence

from nooklet.actors.notifier.protocol import LONGEST_TEXT, NotificationText
from nooklet.store.notifications import PendingNotification

_TOPICS = {"attention": "for your attention", "failed": "failed", "ready": "ready"}  # the most urgent first
_LONGEST_LINE = 200
_LAST_LINE = "And {} more."


def digest(pending: Sequence[PendingNotification]) -> NotificationText:
    """Count each topic, and then list as many as fit: the most urgent first, and of those the newest."""
    counts, order = Counter[str](), list(_TOPICS)
    for each in pending:
        counts[each.topic] += each.count
    topics = [topic for topic in order if counts[topic]]
    lines = [", ".join(f"{counts[topic]} {_TOPICS[topic]}" for topic in topics) + "."]
    room = LONGEST_TEXT - len(lines[0]) - len(_LAST_LINE.format(counts.total())) - 1
    for each in sorted(pending, key=lambda each: (order.index(each.topic), -each.id)):
        line = " ".join(": ".join(filter(None, (each.heading, each.text))).split())[:_LONGEST_LINE]
        if (room := room - len(line) - 1) < 0:
            break
        lines.append(line)
    if unlisted := counts.total() - (len(lines) - 1):
        lines.append(_LAST_LINE.format(unlisted))
    return NotificationText(
        topics[0], f"{counts.total()} notifications from Nooklet", "\n".join(lines), is_digest=True
    )
