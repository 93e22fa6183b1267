"""IDX files. Downloads come only from a server that the test starts on the loopback address."""

import functools
import gzip
import hashlib
import http.server
import struct
import threading

import numpy as np
import pytest

import tempgen_jax as tg
from tempgen_jax.data import fetch_mnist, read_mnist
from tempgen_jax.data._formats import idx

IMAGES = np.random.default_rng(0).integers(0, 256, (300, 28, 28), np.uint8)
LABELS = (np.arange(300) % 10).astype(np.uint8)


def encoded(array):
    return struct.pack(f">{1 + array.ndim}I", 2048 + array.ndim, *array.shape) + array.tobytes()


def write(folder, part="t10k", images=IMAGES, labels=LABELS, mark="-", suffix=""):
    for name, array in ((f"images{mark}idx3", images), (f"labels{mark}idx1", labels)):
        content = gzip.compress(encoded(array), 1) if suffix else encoded(array)
        (folder / f"{part}-{name}-ubyte{suffix}").write_bytes(content)


@pytest.mark.parametrize("mark", "-.")
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_each_spelling_is_read(tmp_path, mark, suffix):
    write(tmp_path, mark=mark, suffix=suffix)
    assert read_mnist(tmp_path)[0] is None
    write(tmp_path, "train", IMAGES[:7], LABELS[:7], mark, suffix)
    train, test = read_mnist(tmp_path)
    np.testing.assert_array_equal(test.images, IMAGES.reshape(300, 784))
    np.testing.assert_array_equal(train.labels, LABELS[:7])


def test_a_file_that_a_browser_unpacked_keeps_its_suffix(tmp_path):
    (tmp_path / "a.gz").write_bytes(encoded(LABELS))
    np.testing.assert_array_equal(idx.read_idx(tmp_path / "a.gz"), LABELS)


def test_every_truncation_is_refused(tmp_path):
    for whole in (encoded(LABELS[:20]), gzip.compress(encoded(LABELS[:20]))):
        for length in range(len(whole)):
            (tmp_path / "a").write_bytes(whole[:length])
            with pytest.raises(tg.DataError, match="again"):
                idx.read_idx(tmp_path / "a")


def test_no_flipped_byte_of_a_gzipped_file_passes(tmp_path):
    whole = gzip.compress(encoded(LABELS))
    for place in range(10, len(whole)):  # gzip does not check its own header
        (tmp_path / "a").write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(tg.DataError):
            idx.read_idx(tmp_path / "a")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>Sign in</html>", "not an IDX file"),
        (struct.pack("<2I", 2049, 1) + b"0", "not an IDX file"),
        (encoded(LABELS) + b"0", "holds more"),
        (struct.pack(">4I", 2051, 2**31, 28, 28), "can be read"),
        (encoded(LABELS[:0]), "announces 0"),
    ],
    ids=["page", "little-endian", "long", "huge", "empty"],
)
def test_garbled_files_are_refused(tmp_path, content, message):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(tg.DataError, match=message):
        idx.read_idx(tmp_path / "a")


def test_files_that_are_not_mnist_are_refused(tmp_path):
    with pytest.raises(tg.DataError, match="not a folder"):
        read_mnist(tmp_path / "absent")
    with pytest.raises(tg.DataError, match="no MNIST test digits"):
        read_mnist(tmp_path)
    for wrong in ({"labels": LABELS[1:]}, {"images": IMAGES[:, 1:]}, {"labels": LABELS + 1}):
        write(tmp_path, **wrong)
        with pytest.raises(tg.DataError, match=r"one label for each|label 10"):
            read_mnist(tmp_path)
    (tmp_path / "t10k-labels-idx1-ubyte").unlink()
    with pytest.raises(tg.DataError, match="Add t10k-labels"):
        read_mnist(tmp_path)


def test_the_real_test_digits(real_data):
    train, test = read_mnist(real_data / "mnist")
    assert train is None
    assert test.images.shape == (10_000, 784)
    again = encoded(test.images.reshape(-1, 28, 28)), encoded(test.labels)
    assert [hashlib.md5(content).hexdigest() for content in again] == [
        "2646ac647ad5339dbf082846283269ea",
        "27ae3e4e09519cfbb04c329615203637",
    ]


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """The requests to a mirror that serves `tmp_path`."""
    pytest.importorskip("pooch")
    paths = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            paths.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("TEMPGEN_MNIST_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("TEMPGEN_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield paths
        server.shutdown()


def test_a_download_is_checked_and_made_once(tmp_path, asked, monkeypatch):
    write(tmp_path, suffix=".gz")
    write(tmp_path, "train", IMAGES[:7], LABELS[:7], suffix=".gz")
    with pytest.raises(tg.DataError, match="fails its checksum"):
        fetch_mnist()
    for name in idx._PUBLISHED:
        checksum = hashlib.md5((tmp_path / name).read_bytes()).hexdigest()
        monkeypatch.setitem(idx._PUBLISHED, name, f"md5:{checksum}")
    asked.clear()
    for _ in range(2):
        assert [len(part.labels) for part in read_mnist(fetch_mnist())] == [7, 300]
    assert len(asked) == 4


def test_the_study_downloads_only_when_it_runs(tmp_path, asked):
    assert "downloaded when the run starts" in tg.studies.plan("mnist")
    assert asked == []
    assert not (tmp_path / "cache").exists()
    with pytest.raises(tg.DataError, match=r"(?s)HTTP 404.*--data"):
        tg.studies.run("mnist", out=tmp_path / "out")
    assert asked == ["/train-images-idx3-ubyte.gz"]
