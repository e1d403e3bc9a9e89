"""A start that cannot work gives one message."""

import socket
import sqlite3
from contextlib import closing

import pytest

from tests.support.programs import free_port
from tests.support.server import cli


def refusal(folder, *options, **settings):
    result = cli("serve", "--port", free_port(), "--grpc-port", 0, *options, cwd=folder, **settings)
    assert result.returncode == 2
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("text", "settings", "named"),
    [
        ("[judge]\nmodle = 'x'", {}, "judge.modle"),
        ("[judge]\nsample_rate = 7", {}, "judge.sample_rate"),
        ("[judge", {}, "sidecar.toml"),
        ("", {"ingest__settle_seconds": "soon"}, "ingest.settle_seconds"),
        ("", {"jugde__model": "x"}, "SIDECAR_JUGDE__MODEL"),
        ("", {"database_url": "mysql://user:hunter2@localhost/db"}, "database_url"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, settings, named):
    (tmp_path / "sidecar.toml").write_text(text)
    message = refusal(tmp_path, **settings)
    assert named in message
    assert "hunter2" not in message


@pytest.mark.parametrize("option", ["--port", "--grpc-port"])
def test_a_port_in_use_is_explained(tmp_path, option):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        message = refusal(tmp_path, option, taken.getsockname()[1])
    assert "Collector" in message
    assert option in message


def test_a_data_folder_has_one_owner_and_a_newer_one_is_left_untouched(serve):
    server = serve()
    assert "Another sidecar" in refusal(server.folder, "--data-dir", server.data)
    server.stop()
    with closing(sqlite3.connect(server.data / "sidecar.db")) as db, db:
        db.execute("INSERT INTO _sqlite_migrations (name) VALUES ('9999_later')")

    def contents():
        return {path: path.read_bytes() for path in server.data.rglob("*") if path.is_file()}

    before = contents()
    assert "newer release" in refusal(server.folder, "--data-dir", server.data)
    assert contents() == before


def test_without_a_judge_the_start_says_how_to_name_one(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a-stray-key")
    server = serve()
    assert server.metric("judge_configured") == 0
    assert "judge.model" in server.log or "SIDECAR_JUDGE__MODEL" in server.log
    assert "No traces have come yet" in server.cli("status").stdout
