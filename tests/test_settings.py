from pathlib import Path

import pytest

from nooklet.runtime.faults import ConfigurationFault
from nooklet.settings import load_settings


def test_folders_default_to_places_under_the_data_folder():
    settings = load_settings({"NOOKLET_DATA_DIR": "/srv/nooklet", "DOWNLOAD_ENGINE_DIR": ""})

    assert (settings.host, settings.port, settings.servers) == ("127.0.0.1", 42021, ())
    assert settings.finished_dir == Path("/srv/nooklet/finished")
    assert settings.movies_dir in settings.approved_roots


def test_a_secret_file_from_notepad_reads_like_a_variable(tmp_path):
    (file := tmp_path / "servers").write_bytes(
        b"\xef\xbb\xbfnntps://me:p%40ss@one.example\r\nnntp://two.example\r\n"
    )
    settings = load_settings({"NOOKLET_USENET_SERVERS_FILE": str(file), "APPROVED_MEDIA_ROOTS": "/a b; /c;"})

    assert [(s.address, s.password, s.priority) for s in settings.servers] == [
        ("one.example:563", "p@ss", 0),
        ("two.example:119", "", 1),
    ]
    assert settings.approved_roots == (Path("/a b"), Path("/c"))
    assert "p@ss" not in repr(settings)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("NOOKLET_BIND", "42021"),
        ("NOOKLET_BIND", "localhost:99999"),
        ("NOOKLET_USENET_SERVERS", "https://me:topsecret@host"),
        ("NOOKLET_USENET_SERVERS", "nntps://me:topsecret/1@host"),
        ("NOOKLET_API_KEY_FILE", "/nowhere/key"),
        ("NOOKLET_INDEXERS", "ftp://host/api?apikey=topsecret"),
        ("NOOKLET_INDEXERS_FILE", "/nowhere/indexers"),
    ],
)
def test_a_senseless_value_names_its_variable_and_not_its_secret(variable, value):
    with pytest.raises(ConfigurationFault, match=variable) as raised:
        load_settings({variable: value})
    assert "topsecret" not in str(raised.value)


@pytest.mark.parametrize(
    ("roots", "other"),
    [
        ("", "/data/library/Other"),
        ("/media", "/media/Other"),
        ("/media/Movies;/media/TV", "/media/Movies/Other"),
        ("/tv", "/tv/Other"),
    ],
)
def test_the_other_and_youtube_destinations_always_lie_in_an_approved_root(roots, other):
    settings = load_settings(
        {"NOOKLET_DATA_DIR": "/data", "NOOKLET_MOVIES_DIR": "/media/Movies", "APPROVED_MEDIA_ROOTS": roots}
    )
    assert (settings.other_dir, settings.youtube_dir) == (Path(other), Path(other).with_name("YouTube"))
    assert any(map(settings.other_dir.is_relative_to, settings.approved_roots))


@pytest.mark.parametrize("form", ['"{}"', "'{}'", "{}\r", ' "{}"\r'])
def test_an_environment_file_may_leave_quotes_and_line_ends_in_its_values(form):
    plain = {
        "NOOKLET_DATA_DIR": "/srv/nooklet",
        "NOOKLET_BIND": "127.0.0.1:8080",
        "NOOKLET_API_KEY": "0f1e2d3c",
        "NOOKLET_USENET_SERVERS": "nntps://me:it's@one.example nntp://two.example",
        "NOOKLET_MOVIES_DIR": "/media/Robin's films",
        "APPROVED_MEDIA_ROOTS": "/media;/more",
        "NOOKLET_URL_PREFIX": "/nooklet",
        "NOOKLET_TRUSTED_PROXIES": "10.0.0.0/8",
        "NOOKLET_STALL_SECONDS": "60",
    }
    assert load_settings({name: form.format(value) for name, value in plain.items()}) == load_settings(plain)


def test_a_secret_file_without_end_is_refused():
    with pytest.raises(ConfigurationFault, match="NOOKLET_API_KEY_FILE holds over 100,000 characters"):
        load_settings({"NOOKLET_API_KEY_FILE": "/dev/zero"})


def test_a_secret_file_from_powershell_is_refused_with_the_remedy(tmp_path):
    (file := tmp_path / "key").write_text("0f1e2d3c", "utf-16")
    with pytest.raises(ConfigurationFault, match="NOOKLET_API_KEY_FILE is not UTF-8 text"):
        load_settings({"NOOKLET_API_KEY_FILE": str(file)})


def test_an_empty_secret_file_is_named(tmp_path):
    (file := tmp_path / "key").write_text("\n")
    with pytest.raises(ConfigurationFault, match=r"NOOKLET_API_KEY_FILE names .*/key, which is empty"):
        load_settings({"NOOKLET_API_KEY_FILE": str(file)})


@pytest.mark.parametrize("typed", ["0", "13", "two", "1.5"])
def test_the_bound_on_transfers_is_a_number_from_1_to_12(typed):
    with pytest.raises(ConfigurationFault, match="NOOKLET_MAX_TRANSFERS must be from 1 to 12"):
        load_settings({"NOOKLET_MAX_TRANSFERS": typed})
