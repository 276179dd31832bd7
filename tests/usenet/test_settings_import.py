import re

import pytest

from nooklet.runtime.faults import ContentFault
from nooklet.usenet.servers import Server
from nooklet.usenet.settings_import import ImportedServer, read_settings

SABNZBD = '''__version__ = 19
__encoding__ = utf-8
[misc]
host = 0.0.0.0
port = 8080
[servers]
[[news.one.test]]
host = news.one.test
port = 563
username = rené
password = "p#ss, %(word)s"
connections = 50
ssl = 1
enable = 1
priority = 0
notes = """Paid until May
[ask for a discount]
Renew early"""
[[Block account]]
host = news.two.test
port = 119
username = ""
password = ""
ssl = 0
enable = 0
priority = 2
[categories]
[[tv]]
name = tv
'''
NZBGET = """# Server3.Host=commented.test
MainDir=~/downloads
Server1.Host=news.one.test
Server1.Port=563
Server1.Username=rené
Server1.Password=p#ss, %(word)s
Server1.Connections=50
Server1.Encryption=yes
Server1.Level=0
Server2.Active=no
Server2.Host=news.two.test
Server2.Port=119
Server2.Encryption=no
Server2.Level=2
"""
SERVERS = [
    ImportedServer(
        Server(host="news.one.test", port=563, username="rené", password="p#ss, %(word)s", connections=20),
        True,
    ),
    ImportedServer(Server(host="news.two.test", port=119, tls=False, priority=2), False),
]
SAVINGS = {
    "clean": lambda text: text,
    "notepad": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "indented": lambda text: "\n".join(f"  {line}\t" for line in text.splitlines()),
    "flawed elsewhere": lambda text: f"My settings\n{text}what is this\n",
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("text", [SABNZBD, NZBGET], ids=["sabnzbd", "nzbget"])
def test_both_files_give_the_same_servers_however_they_were_saved(text, saving):
    imported = read_settings(SAVINGS[saving](text))
    assert (imported.found, imported.skipped) == (SERVERS, [])


def test_a_bad_server_is_skipped_with_its_reason():
    imported = read_settings(f"{NZBGET}Server4.Host=x.test\nServer4.Port=many\nServer5.Host=\n")
    assert imported.found == SERVERS
    assert imported.skipped == [
        "The server Server4 needs a whole number for port.",
        "The server Server5 needs a host name, such as news.example.com.",
    ]


@pytest.mark.parametrize("text", [SABNZBD, NZBGET], ids=["sabnzbd", "nzbget"])
def test_a_login_that_the_browser_could_not_decode_is_not_adopted(text):
    imported = read_settings(text.encode("cp1252").decode(errors="replace"))
    assert imported.found == SERVERS[1:]
    assert "has a login that is not UTF-8 text" in imported.skipped[0]


def test_a_broken_line_is_named_by_its_number_and_not_quoted():
    with pytest.raises(ContentFault, match=r"^Cannot read line 11 of this sabnzbd.ini\.$"):
        read_settings(SABNZBD.replace('password = "p#ss', 'password "p#ss'))


@pytest.mark.parametrize("text", ["", "<nzb/>", "[misc]\nhost = x\n[servers]\n"])
def test_a_file_without_servers_is_refused(text):
    with pytest.raises(ContentFault, match="names no news server"):
        read_settings(text)


@pytest.mark.parametrize("written", ["a, b", '"a, b"', "'a, b'  # the new one"])
def test_a_password_with_a_comma_stays_whole(written):
    [found] = read_settings(f"[servers]\n[[x]]\nhost = x.test\npassword = {written}\n").found
    assert found.server.password == "a, b"


def sabnzbd(server="", misc=""):
    return read_settings(f"[misc]\n{misc}\n[servers]\n[[x]]\nhost = x.test\n{server}\n")


@pytest.mark.parametrize(
    ("written", "quota"), [("500G", 500 * 10**9), ('"1.5 T"', 1500 * 10**9), ('""', 0), ("0", 0)]
)
def test_a_block_account_keeps_its_quota(written, quota):
    imported = sabnzbd(f"quota = {written}\nusage_at_start = 123456\npipelining_requests = 5")
    [found] = imported.found
    assert (found.server.quota, found.server.quota_period, found.server.pipeline) == (quota, "once", 5)
    assert ["how much of the quota of x.test is used" in each for each in imported.left_out] == [True] * bool(
        quota
    )


def test_a_server_whose_quota_cannot_be_read_does_not_become_unlimited():
    imported = sabnzbd("quota = 1,5T")
    assert (imported.found, "needs a size" in imported.skipped[0]) == ([], True)


@pytest.mark.parametrize(
    ("misc", "speed", "days"),
    [
        ("bandwidth_max = 10M\nbandwidth_perc = 50\nhistory_retention = 400d", 5 << 20, 400),
        ('bandwidth_max = ""\nbandwidth_perc = 100', 0, 0),
        (
            "history_retention_option = days-delete\nhistory_retention_number = 9\nbandwidth_max = 1 K",
            1024,
            9,
        ),
        ("a flawed line\nbandwidth_max = 2M", 2 << 20, 0),
    ],
)
def test_sabnzbds_speed_limit_and_history(misc, speed, days):
    imported = sabnzbd(misc=misc)
    assert (imported.speed_limit, imported.history_days, imported.left_out) == (speed, days, [])


def test_a_monthly_quota_on_all_downloads_goes_to_an_only_server_and_is_otherwise_listed():
    [found] = sabnzbd(misc="quota_size = 2T\nquota_period = m").found
    assert (found.server.quota, found.server.quota_period) == (2 * 10**12, "month")
    assert read_settings("Server1.Host=x.test\nMonthlyQuota=100").found[0].server.quota == 100 << 20
    for imported in (
        sabnzbd(misc="quota_size = 2T\nquota_period = w"),
        read_settings(f"{NZBGET}MonthlyQuota=9"),
    ):
        assert not any(found.server.quota for found in imported.found)
        assert any("quota on all downloads" in each for each in imported.left_out)


def test_what_has_no_counterpart_is_named_without_its_value():
    misc = "api_key = s3cret\ndirscan_dir = /s3cret\npre_check = 0\nbandwidth_max = s3cret\n[rss]\n[[feed]]"
    assert sabnzbd(
        "retention = 900\nssl_verify = 0\noptional = 0\ntimeout = 60\nname = x.test", misc
    ).left_out == [
        "Nooklet has no counterpart for these settings of x.test: retention, ssl_verify.",
        "A setting is not adopted, because the file needs a speed such as 10M for bandwidth_max.",
        "Make logins and keys in Settings > Users and API keys, in place of api_key.",
        "Nooklet has no counterpart for these settings of the program: dirscan_dir, rss.",
    ]


def test_nzbgets_values_may_be_quoted_but_a_password_keeps_its_quotes():
    text = re.sub(r"(Port|Connections|Level|Encryption|Active)=(.*)", r'\1="\2"', NZBGET)
    imported = read_settings(f'{text}DownloadRate=\'2048\'\nKeepHistory="30"\nCategory1.Name="Music"')
    assert (imported.found, imported.speed_limit, imported.history_days) == (SERVERS, 2 << 20, 30)
    assert imported.categories == ["Music"]
    for host, password in (("x.test", '"a"'), ('"x.test"', "a")):
        [found] = read_settings(f'Server1.Host={host}\nServer1.Password="a"').found
        assert found.server.password == password
