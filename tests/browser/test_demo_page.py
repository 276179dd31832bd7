import os
import re
import signal
import subprocess

from playwright.sync_api import expect

from tests.support.daemon import NOOKLET
from tests.support.world import wait_for


def test_the_demo_signs_a_browser_in_and_cleans_up_after_ctrl_c(tmp_path, visit):
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch), "NOOKLET_BIND": "127.0.0.1:0"}
    with (printed := tmp_path / "printed").open("wb") as output:
        demo = subprocess.Popen([*NOOKLET, "demo"], env=environment, stdout=output)
    try:
        link = wait_for(lambda: re.search(r"Watch it at (http://[^/]+)(\S+)\n", printed.read_text()))
        visitor = visit(link[2], url=link[1])

        # The demo waits for nobody, so a slow browser finds some of it finished.
        for words in ("The.Salt.Cartographer", "Lantern"):
            expect(visitor.page.locator("main")).to_contain_text(words)
        expect(visitor.page.locator(".stretch.done").first).to_be_visible()
        expect(visitor.page.get_by_text("cannot download from Usenet")).to_have_count(0)

        wait_for(lambda: "press Play on Tide.Tables" in printed.read_text())
        visitor.press("Play Tide.Tables.2024.WEB.x264-DEMO")
        wait_for(lambda: visitor.dialog.locator("video").evaluate("v => v.videoWidth && v.currentTime > 0.5"))
        expect(visitor.dialog).to_contain_text("% downloaded")
        visitor.page.goto("about:blank")
        demo.send_signal(signal.SIGINT)

        assert demo.wait(20) == 0
        assert list(scratch.iterdir()) == []
    finally:
        demo.kill()
        demo.wait()
