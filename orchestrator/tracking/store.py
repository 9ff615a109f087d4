"""Which MLflow store a command uses. Nothing here imports MLflow."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from orchestrator.errors import InputError, Problem, RunError
from orchestrator.passwords import hide_passwords
from orchestrator.tracking import local, server, worker
from orchestrator.workspace.files import content_key
from orchestrator.workspace.layout import Workspace

_SQLITE = "sqlite:///"
_PASSWORD = re.compile(r"(://[^/\s:]*):(\S*)@")
_KEY = ("tracking", "uri")


@dataclass(frozen=True)
class Store:
    workspace: Workspace
    uri: str = field(repr=False)

    @classmethod
    def resolve(cls, workspace: Workspace, uri: str | None = None) -> "Store":
        """The address given, else MLFLOW_TRACKING_URI, else the workspace's SQLite file."""
        uri = (uri or os.environ.get("MLFLOW_TRACKING_URI", "")).strip()
        if not uri:
            return cls(workspace, local.sqlite_uri(workspace.mlflow_database))
        if uri.startswith(_SQLITE):
            return cls(workspace, local.sqlite_uri(Path(unquote(uri.removeprefix(_SQLITE))).expanduser().resolve()))
        # People paste passwords as they are, though a / or # in one would end the host's name.
        uri = _PASSWORD.sub(lambda match: f"{match[1]}:{quote(unquote(match[2]), safe='')}@", uri)
        _require_address(uri)
        return cls(workspace, uri.partition("#")[0].rstrip("/"))  # An address from a browser ends in #/experiments.

    @property
    def is_local(self) -> bool:
        """Whether this is the workspace's own store."""
        return self.uri == local.sqlite_uri(self.workspace.mlflow_database)

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    @property
    def shown(self) -> str:
        return str(self.workspace.mlflow_database) if self.is_local else hide_passwords(self.uri)

    @property
    def address(self) -> str:
        """Without any login."""
        return re.sub(r"://[^/]*@", "://", self.uri)

    @property
    def key(self) -> str:
        """Names the store in a file's name, whoever logs in to it."""
        return "local" if self.is_local else content_key(self.address)

    @property
    def artifacts(self) -> Path | None:
        """Where new experiments keep their files, unless a server decides that."""
        if self.is_server or self.uri.startswith("databricks"):
            return None
        if self.uri.startswith(_SQLITE):
            return Path(unquote(self.uri.removeprefix(_SQLITE))).with_name(local.ARTIFACTS)
        return self.workspace.root / local.ARTIFACTS

    def check(self) -> None:
        """Raises unless the store can be used."""
        if self.is_local:
            local.check(self.workspace)
            return
        try:
            # MLflow knows more ways to log in than the quick question does, so it has the last word.
            if not (self.is_server and server.accepts(self.uri)):
                worker.call("client.probe", self)
        except server.Unreachable as error:
            message = f"the MLflow server {self.shown} does not answer ({error})"
            fix = "start it, or correct `tracking.uri` or MLFLOW_TRACKING_URI; without them the workspace keeps the run"
            raise RunError(Problem(message, fix)) from None
        except worker.Failure as error:
            message = f"{self.shown} cannot be used as an MLflow store: {hide_passwords(str(error))}"
            fix = "correct the address or the login, in `tracking.uri` or MLFLOW_TRACKING_URI"
            raise InputError(Problem(message, fix)) from None


def _require_address(uri: str) -> None:
    try:
        parts = urlsplit(uri)
        parts.port  # noqa: B018  (raises unless it is a number)
        valid = uri.startswith("databricks") or bool(parts.scheme not in {"", "file"} and parts.hostname)
    except ValueError:
        valid = False
    if not valid:
        shown = hide_passwords(uri) if "://" in uri else uri.rpartition("@")[2]
        fix = "in `tracking.uri` or MLFLOW_TRACKING_URI, write http://HOST:PORT for a server or sqlite:///FILE.db"
        raise InputError(Problem(f"`{shown}` is not the address of an MLflow store", fix, key=_KEY))
