"""The topics that a notification target can subscribe to.

Add a new topic to both `Topic` and `TOPICS`. The API, the settings page, digests and Apprise read those.
Targets that exist already do not subscribe to it. Topics are stored by name, so never rename one.
"""

from typing import Literal, NamedTuple

Topic = Literal["ready", "failed", "attention"]


class TopicInfo(NamedTuple):
    """How one topic is shown."""

    checkbox: str  # its label in the settings page's form
    label: str  # in the list of targets
    counted_as: str  # follows a number in a digest
    apprise_type: Literal["info", "success", "warning", "failure"]  # sets the colour or icon


# The least urgent first.
TOPICS: dict[str, TopicInfo] = {
    "ready": TopicInfo("When something is ready", "ready", "ready", "success"),
    "failed": TopicInfo("When something has failed", "failed", "failed", "failure"),
    "attention": TopicInfo("When something needs me", "needs you", "for your attention", "warning"),
}
