"""Which MLflow store is meant, and the switches that keep MLflow from contacting any other."""

import os
import socket
import urllib.request
from importlib import metadata
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from orchestrator.support.confidential import concealed, without_passwords
from orchestrator.support.errors import UserError

QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",  # a price list that it would download
}
LOCAL = "local"
PATIENCE_SECONDS = 120.0
"""How long a server that has gone away is waited for."""
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_PACKAGES = {"psycopg": "psycopg[binary]", "psycopg2": "psycopg2-binary", "MySQLdb": "mysqlclient"}
"""The pip package of each database driver whose module has another name."""


def configured_uri() -> str | None:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or None
    database = uri and database_file(uri)
    return sqlite_uri(database) if database else uri


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(str(path.absolute()))}"


def tracking_uri(output_dir: Path) -> str:
    return configured_uri() or sqlite_uri(output_dir.resolve() / "mlflow.db")


def database_file(uri: str) -> Path | None:
    is_file = uri.startswith("sqlite:///")
    return Path(unquote(urlsplit(uri).path[1:])) if is_file else None


def is_database(uri: str) -> bool:
    """Whether MLflow writes to it from this process, with artifacts on this disk."""
    return urlsplit(uri).scheme.partition("+")[0] in _DATABASES


def artifact_root(output_dir: Path) -> Path:
    """Where a database store's artifacts go: beside an SQLite file, or in the output folder."""
    database = database_file(tracking_uri(output_dir))
    return (database.parent if database else output_dir.resolve()) / "artifacts"


def store_name() -> str:
    """What a run remembers of its store. The local one moves with the output folder."""
    return without_passwords(configured_uri() or LOCAL)


def check_store() -> None:
    """Refuse a store that cannot work, before a run is made for it."""
    uri = configured_uri()
    if uri is None:
        return
    shown = f"MLFLOW_TRACKING_URI={without_passwords(uri)}"
    address = urlsplit(uri)
    if address.scheme in ("", "file") and uri != "databricks":
        raise UserError(
            f"{shown}: MLflow no longer writes to a plain folder. Use sqlite:///FILE.db or a "
            "server's address, or unset it."
        )
    known = {x.name for x in metadata.entry_points(group="mlflow.tracking_store")}
    if is_database(uri):
        _check_database(uri, shown)
    elif address.scheme not in ("", "http", "https", "databricks", "databricks-uc", "uc", *known):
        raise UserError(
            f"{shown}: MLflow knows no store of the kind '{address.scheme}'. Begin it with "
            "sqlite:///, postgresql:// or http://, or install MLflow's plugin for it."
        )
    if address.scheme in ("http", "https") and address.scheme not in urllib.request.getproxies():
        try:
            port = address.port or socket.getservbyname(address.scheme)
            socket.create_connection((address.hostname, port), timeout=5).close()
        except (OSError, ValueError) as error:
            raise UserError(
                f"{shown}: no server answers there ({error}). Start it, or unset the variable to "
                "track in the output folder."
            ) from error


def _check_database(uri: str, shown: str) -> None:
    import sqlalchemy

    try:
        if (path := database_file(uri)) and not path.exists():
            nearest = next(folder for folder in path.parents if folder.exists())
            if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
                raise PermissionError(f"cannot write into {nearest}")
            return
        sqlalchemy.inspect(sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)).has_table(
            "runs"
        )
    except ImportError as error:
        raise UserError(
            f"{shown} needs a database driver that is not installed ({error}). Run: pip install "
            f"'{_PACKAGES.get(str(error.name), error.name)}'"
        ) from error
    except (sqlalchemy.exc.SQLAlchemyError, OSError, ValueError) as error:
        reason = concealed(str(getattr(error, "orig", error))).strip().partition("\n")[0]
        raise UserError(
            f"{shown}: that database cannot be opened ({reason}). Correct it, or unset the "
            "variable to track in the output folder."
        ) from error
