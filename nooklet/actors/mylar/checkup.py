"""Trying Mylar out, for `nooklet doctor` and the Test button."""

from nooklet.actors.checks import CheckResult
from nooklet.runtime.faults import Fault
from nooklet.services.mylar import Client, Handling, TurnedAway
from nooklet.store.mylar import Mylar

_NO_RELEASE = "Nooklet.is.testing.its.settings"
_UNSEEN = (
    "Mylar's API does not show failed_auto (Enable Automatic-Retry for Failed Downloads). Keep that on, or it"
    " will not search again. Give its SABnzbd client an administrator's key, and no post-processing script."
)


async def check_mylar(mylar: Mylar) -> list[CheckResult]:
    """Its settings cannot be read, but its answer to the report of a made-up release shows one."""
    client = Client(mylar.url, mylar.key)
    try:
        watched = await client.series()
        handling = await client.report_failure(_NO_RELEASE, briefly=True)
    except TurnedAway as fault:
        remedy = (
            "Turn on api_enabled in Mylar (Web Interface, Enable API), and copy its address and key again."
        )
        return [CheckResult(False, str(fault), remedy)]
    except Fault as fault:
        return [
            CheckResult(
                False, str(fault), "Check the address and its port (usually 8090), and that Mylar runs."
            )
        ]
    answers = CheckResult(True, f"Mylar answers at {mylar.url}, and watches {len(watched)} series.")
    if handling is Handling.OFF:
        remedy = (
            "In Mylar, turn on failed_download_handling (Enable Failed Download Handling) and failed_auto."
        )
        return [answers, CheckResult(False, "Mylar ignores reports of failed downloads.", remedy)]
    return [answers, CheckResult(True, "Mylar's failed_download_handling is on.", _UNSEEN)]
