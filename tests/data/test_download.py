"""Downloads, only ever from a server that the test starts on the loopback address."""

import functools
import hashlib
import http.server
import socket
import threading
import types

import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax.data import _download, fetch, fetch_physionet

pytest.importorskip("pooch")


@pytest.fixture
def site(tmp_path, monkeypatch):
    root, asked = tmp_path / "site", []
    root.mkdir()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=root))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("TEMPGEN_PHYSIONET_URL", url)
    monkeypatch.setenv("TEMPGEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield types.SimpleNamespace(root=root, url=url, asked=asked, cache=tmp_path / "cache")
    server.shutdown()
    server.server_close()


@pytest.fixture
def offline(site, monkeypatch):
    """Call it to point downloads at a port that the test holds, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        yield lambda: monkeypatch.setenv("TEMPGEN_PHYSIONET_URL", url)


def publish(folder, files=None):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in (files or {}).items():
        (folder / name).write_bytes(content)
    lines = [f"{hashlib.sha256(f.read_bytes()).hexdigest()} {f.name}\n" for f in folder.iterdir()]
    (folder / "SHA256SUMS.txt").write_text("".join(lines))


def test_a_record_is_downloaded_once_and_again_only_if_damaged(site, offline):
    publish(site.root / "db/1", {"a.hea": b"head", "a.dat": b"data"})
    assert fetch_physionet("db/1", ["a"]) == [site.cache / "db/1/a"]
    assert site.asked == ["/db/1/SHA256SUMS.txt", "/db/1/a.hea", "/db/1/a.dat"]
    (site.cache / "db/1/a.dat").write_bytes(b"dat")
    fetch_physionet("db/1", ["a"])
    assert site.asked[3:] == ["/db/1/a.dat"]
    offline()
    assert fetch_physionet("db/1", ["a"])[0].with_suffix(".dat").read_bytes() == b"data"


def test_a_corrupt_download_is_refused_and_not_kept(site):
    publish(site.root / "db/1", {"a.hea": b"head", "a.dat": b"data"})
    (site.root / "db/1/a.dat").write_bytes(b"date")
    with pytest.raises(tg.DataError, match=r"a\.dat fails its checksum"):
        fetch_physionet("db/1", ["a"])
    assert {path.name for path in (site.cache / "db/1").iterdir()} == {"SHA256SUMS.txt", "a.hea"}


def test_a_false_list_is_refused_and_not_kept(site):
    publish(site.root / "mitdb/1.0.0", {"100.hea": b"head", "100.dat": b"another"})
    with pytest.raises(tg.DataError, match=r"wrong checksum for 100\.dat"):
        fetch_physionet("mitdb/1.0.0", ["100"])
    (site.root / "mitdb/1.0.0/SHA256SUMS.txt").write_text("<html>Log in</html>")
    with pytest.raises(tg.DataError, match=r"no checksum for 100\.hea"):
        fetch_physionet("mitdb/1.0.0", ["100"])
    assert list((site.cache / "mitdb/1.0.0").iterdir()) == []


def test_the_pinned_checksum_is_that_of_the_real_file(site, real_data):
    files = {name: (real_data / "wfdb" / name).read_bytes() for name in ("100.hea", "100.dat")}
    publish(site.root / "mitdb/1.0.0", files)
    (record,) = fetch_physionet("mitdb/1.0.0", ["100"])
    assert tg.read(record, "MLII").values.shape == (650_000, 1)


def test_mirrors_are_tried_in_order(site):
    publish(site.root / "bad", {"x.gz": b"other"})
    publish(site.root / "good", {"x.gz": b"digits"})
    mirrors = [f"{site.url}/{name}/" for name in ("absent", "bad", "good", "unused")]
    folder = fetch("digits", {"x.gz": f"md5:{hashlib.md5(b'digits').hexdigest()}"}, mirrors)
    assert (folder / "x.gz").read_bytes() == b"digits"
    assert site.asked == ["/absent/x.gz", "/bad/x.gz", "/good/x.gz"]


def test_offline_the_study_says_what_to_fetch_and_where_to_put_it(site, offline):
    offline()
    with pytest.raises(tg.DataError) as caught:
        tg.studies.plan("ecg")
    for words in ("SHA256SUMS.txt, 100.hea, 100.dat", "f1o01.dat", "--data"):
        assert words in str(caught.value)
    for database in ("mitdb/1.0.0", "fantasia/1.0.0"):
        assert f"/{database}/ and put them in {site.cache / database}." in str(caught.value)


def test_the_study_joins_both_databases_at_the_lower_rate(site, monkeypatch):
    wfdb, rng = pytest.importorskip("wfdb"), np.random.default_rng(0)
    monkeypatch.setattr(_download, "_PINNED", {})
    for database, rate, leads, names in (
        ("mitdb/1.0.0", 360, ["MLII", "V5"], ["100", "101"]),
        ("fantasia/1.0.0", 250, ["RESP", "ECG"], ["f1y01", "f1o01"]),
    ):
        (folder := site.root / database).mkdir(parents=True)
        for name in names:
            values = rng.normal(size=(40 * rate, 2))
            wfdb.wrsamp(
                name, rate, ["mV"] * 2, leads, values, fmt=["16"] * 2, write_dir=str(folder)
            )
        publish(folder)
    plan = tg.studies.plan("ecg")
    assert "100 (MLII, first ECG lead), f1y01 (ECG, first ECG lead), 101 (MLII" in plan
    assert "bandpass:0.5,40,4 at 250 Hz" in plan
