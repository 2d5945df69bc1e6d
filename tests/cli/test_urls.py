"""URLs, on a real S3 server and a web server that the tests start on loopback."""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from uuid import uuid4

import httpx
import pandas as pd
import pyarrow.fs as pafs
import pytest
from distributed import LocalCluster

from ebshrink.cli import main
from ebshrink.cluster import files, joint, partitions
from ebshrink.cluster.pieces import Sizes
from ebshrink.tables.url_errors import GuardedFile

USER, PASSWORD = "tester", "hush/hush"
pytestmark = pytest.mark.usefixtures("folder", "endpoint")


@pytest.fixture(scope="module")
def endpoint():
    """Where S3 is, for every test here. With it, Arrow does not ask AWS for a bucket's region."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    settings = {
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        yield address


@pytest.fixture(scope="module")
def s3(endpoint, tmp_path_factory):
    if not (program := shutil.which("minio")):
        pytest.skip("the S3 server is absent; put minio on the path")
    home = tmp_path_factory.mktemp("minio")
    settings = {"ROOT_USER": USER, "ROOT_PASSWORD": PASSWORD, "UPDATE": "off", "BROWSER": "off"}
    environment = {"HOME": str(home)} | {f"MINIO_{name}": value for name, value in settings.items()}
    with subprocess.Popen(
        [program, "server", home / "data", "--address", endpoint], env=environment
    ) as server:
        try:
            deadline = time.monotonic() + 60
            while not is_ready(endpoint):
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            yield pafs.FileSystem.from_uri("s3://?allow_bucket_creation=true")[0]
        finally:
            server.kill()


def is_ready(endpoint):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://{endpoint}/minio/health/cluster", trust_env=False).is_success


class Bucket:
    def __init__(self, s3):
        self.name = uuid4().hex
        self.url = f"s3://{self.name}"
        s3.create_dir(self.name)
        self.files = pafs.SubTreeFileSystem(self.name, s3)

    def put(self, key, data):
        with self.files.open_output_stream(key, compression=None) as file:
            file.write(data)

    def contents(self):
        found = self.files.get_file_info(pafs.FileSelector("", recursive=True))
        return {it.path: self.files.open_input_file(it.path).read() for it in found if it.is_file}


@pytest.fixture
def bucket(s3, folder):
    """It holds the same files as the working folder: in.csv, and its rows in four files under in/."""
    table = pd.read_csv("in.csv").assign(id=lambda rows: rows.index % 200, tissue=["x"] * 200 + ["y"] * 200)
    for index, name in enumerate(["k=a%20b/2.csv", "k=a%20b/10.csv", "k=c/#3 x.csv", "k=c/4.csv.gz"]):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        table[100 * index : 100 * (index + 1)].to_csv(Path("in", name), index=False)
    for name in ("in/_notes.csv", "in/k=c/.hidden.csv"):
        Path(name).write_text("no table")
    bucket = Bucket(s3)
    for name, data in on_disk().items():
        bucket.put(name, data)
    return bucket


def on_disk():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        "estimate @in.csv -o @out.csv.gz --summary @fit.json --report @report.html",
        "estimate @in -o @out.parquet; estimate @in.csv --prior @out.parquet -o @again.xlsx",
        "estimate @in/**/*.csv @in/k=c/4.csv.gz -o @out.arrow",
        "estimate @in/*/[12]*.csv -o @out.csv",
        "estimate @in.csv -o @in/BCR::ABL1.parquet; estimate @in.csv --prior @in/BCR::ABL1.parquet",
        "estimate @in/ -o @out/ --summary @out/_fit.json; estimate @in.csv -o @out",
        "estimate @in.csv -o @a.parquet; estimate @a.parquet -o @out/ --prefix x_ --z beta --s se",
        "estimate @in.csv -o @out/; plan --prior @out/ --s 1,2 -o @plan.csv --plot @plan.png",
    ],
)
def test_a_bucket_gives_what_a_disk_does(bucket, monkeypatch, line):
    monkeypatch.setattr(files, "SIZES", Sizes(rows=150, text=2000, blocks_in_a_piece=2))
    for root in ("", f"{bucket.url}/"):
        for each in line.replace("@", root).split(";"):
            assert main(each.split()) == 0
    assert undated(bucket.contents()) == undated(on_disk())


def undated(contents):
    """A workbook holds the second at which it was made, so only its sheet is kept."""
    return {
        name: zipfile.ZipFile(io.BytesIO(data)).read("xl/worksheets/sheet1.xml") if ".xlsx" in name else data
        for name, data in contents.items()
    }


def test_workers_read_split_and_write_in_a_bucket(bucket, command, monkeypatch):
    monkeypatch.setattr(partitions, "MOST_ROWS", 50)
    monkeypatch.setattr(joint, "SIZES", Sizes(text=1000))
    options = ["--id", "id", "--condition", "tissue"]
    assert command("in", "-o", "out/", *options)[0] == 0
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **loopback) as cluster:
        remote = [f"{bucket.url}/in", "-o", f"{bucket.url}/out/", "--scheduler", cluster.scheduler_address]
        assert command(*remote, *options)[0] == 0
    assert bucket.contents().keys() == on_disk().keys()
    written = pd.read_parquet(f"{bucket.name}/out", filesystem=bucket.files.base_fs)
    pd.testing.assert_frame_equal(written, pd.read_parquet("out"))


def test_a_failed_run_changes_nothing(bucket, command, monkeypatch):
    def run(output):
        return command(
            f"{bucket.url}/in", "-o", f"{bucket.url}/{output}", "--summary", f"{bucket.url}/fit.json"
        )

    assert command("in.csv", "-o", f"{bucket.url}/out/")[0] == 0
    bucket.put("out.csv", b"earlier")
    before, close = bucket.contents(), GuardedFile.close

    def lose_the_table(file):
        """An upload fails only at its end. The summary's succeeds."""
        is_table = not file.closed and file.writable() and file.tell() > 5000
        close(file)
        if is_table:
            raise OSError("the connection was lost")

    monkeypatch.setattr(GuardedFile, "close", lose_the_table)
    assert [run(output)[0] for output in ("out.csv", "new.csv", "out/", "new/")] == [3] * 4
    assert bucket.contents() == before


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("@/in.csv -o @/in.csv?region=us-east-1", 1, "would overwrite the input"),
        ("@/in --summary @/in/k=c/4.csv.gz", 1, "would overwrite the input s3://"),
        ("@/in.csv @/*.csv", 1, "are the same file"),
        ("@/no*.csv", 1, "no file matches"),
        ("@/absent.csv", 3, "/absent.csv: No such file"),
        ("in.csv --prior @/in/", 3, "/in/_SUCCESS: No such file"),
        ("in.csv --summary @/in", 3, "Is a directory"),
        ("s3://absent/in.csv", 3, "s3://absent/in.csv: No such file"),
        ("in.csv -o s3://absent/out.csv", 3, "bucket does not exist"),
        ("in.csv -o s3://absent/out/", 3, "Bucket 'absent' not found"),
        ("s3://", 1, "names no bucket"),
    ],
)
def test_a_mistake_has_one_line_and_an_exit_code(bucket, command, line, code, message):
    found, output, said = command(*line.replace("@", bucket.url).split())
    assert (found, output, said.count("\n")) == (code, "", 1)
    assert message in said
    assert bucket.contents() == on_disk()


def test_a_folder_is_not_both_read_and_replaced(bucket, command):
    command("in.csv", "-o", f"{bucket.url}/out/")
    assert "would overwrite the input" in command(f"{bucket.url}/out", "-o", f"{bucket.url}/out/")[2]


def test_credentials_may_stand_in_the_url_and_are_never_shown(bucket, command, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    code, _, said = command(f"{bucket.url}/in.csv")
    assert code == 3 and "check the credentials" in said
    url = f"s3://{USER}:hush%2Fhush@{bucket.name}"
    code, output, said = command(f"{url}/in", "--report", "report.html", "--summary", "fit.json")
    assert code == 0
    assert "hush" not in output + said + Path("report.html").read_text() + Path("fit.json").read_text()
    said = command(f"{url}/in", f"{url}/in.csv")[2]
    assert f"{bucket.url}/in.csv: its columns" in said and "hush" not in said


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("nope://me:hush@127.0.0.1/in.csv?key=hush", "nope://127.0.0.1/in.csv: Protocol not known"),
        ("sftp://me:hush@127.0.0.1/in.csv", "paramiko"),
        ("s3://me:hush/hush@bucket/in.csv", "%2F"),
        ("s3://me:hush::hush@bucket/in.csv", "%3A"),
        ("s3://bucket/in.csv?key=a::hush", "%3A"),
        ("s3://me:hush hush@bucket/in.csv", "Cannot parse"),
        ("s3://bucket/in.csv?key=hush", "Unexpected query parameter"),
    ],
)
def test_an_unusable_url_is_explained_without_its_secret(command, monkeypatch, url, message):
    monkeypatch.setitem(sys.modules, "paramiko", None)
    code, _, said = command(url)
    assert (code, said.count("\n")) == (1, 1)
    assert message in said and "hush" not in said


def test_a_stray_argument_is_not_repeated_with_its_secret(capsys):
    with pytest.raises(SystemExit):
        main(["plan", "--prior", "fit.json", "s3://me:hush@bucket/plan.csv"])
    assert capsys.readouterr().err.endswith("unrecognized arguments: s3://…\n")


def test_a_web_server_is_read_with_the_query_that_is_not_shown(folder, command):
    class Guarded(SimpleHTTPRequestHandler):
        def send_head(self):
            return super().send_head() if self.path.endswith("?key=hush") else self.send_error(403)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://me:hush@127.0.0.1:{server.server_port}/in.csv"
        try:
            read = command(f"{url}?key=hush", "--report", "report.html")
            refused = command(f"{url}?key=hush2")
            written = command("in.csv", "-o", f"{url}.csv?key=hush")
        finally:
            server.shutdown()
    assert read == command("in.csv")
    assert "hush" not in Path("report.html").read_text() + refused[2] + written[2]
    assert (refused[0], written[0]) == (3, 3)


def test_a_url_of_a_local_file_is_that_file(folder, command):
    for prefix in ("", "simplecache::"):
        assert "would overwrite" in command(prefix + (folder / "in.csv").as_uri(), "-o", "in.csv")[2]
    assert command(f"{folder.as_uri()}/i*.csv", "--summary", f"{folder.as_uri()}/a%20b.json")[0] == 0
    assert json.loads(Path("a b.json").read_text())["fit"]["n"] == 400


def test_fsspec_reads_an_archive_and_keeps_a_folder(command):
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.write("in.csv")
    assert command("zip://*.csv::in.zip") == command("in.csv")
    assert "would overwrite" in command("zip://in.csv::in.zip", "--summary", "in.zip")[2]
    out = f"memory://{uuid4().hex}/out/"
    assert [command("zip://in.csv::in.zip", "-o", out)[0] for _ in range(2)] == [0, 0]
    assert "held fixed" in command("in.csv", "--prior", out)[2]
