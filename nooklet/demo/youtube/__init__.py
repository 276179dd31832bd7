"""A stand-in for YouTube on loopback, which the real yt-dlp reads through an extractor plugin.

    with DemoYouTube() as site:
        os.environ.update(site.environment)
        channel = site.add_channel("heronlake", "Heron Lake")
        video = channel.upload("First light", captions=[DemoTrack("en", [(0.5, 2, "Good morning")])])

Every attribute of the site, a channel, a playlist or a video may be changed at any time. Start with
`site.py`. Only the demo, the tests and the benchmarks may use this package.
"""

from nooklet.demo.youtube.content import ERRORS, DemoChannel, DemoPlaylist, DemoTrack, DemoVideo
from nooklet.demo.youtube.site import DemoYouTube

__all__ = ["ERRORS", "DemoChannel", "DemoPlaylist", "DemoTrack", "DemoVideo", "DemoYouTube"]
