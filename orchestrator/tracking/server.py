"""Quick questions to a tracking server, which would take seconds through MLflow's client."""

import os
from typing import Any

_SECONDS = 5
_THIS_MACHINE = ("127.0.0.1", "localhost", "::1")


class Unreachable(Exception):
    """Says why in a few words, and never holds the address."""


def no_proxy() -> str:
    """The user's exceptions to a proxy, and this machine, which a proxy cannot reach."""
    own = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    return own if own == "*" else ",".join(dict.fromkeys(filter(None, [*own.split(","), *_THIS_MACHINE])))


def _get(uri: str, endpoint: str, **query: Any) -> dict[str, Any] | None:
    """The answer, or None if something is there but gives no good one."""
    import requests

    user, password, token = (os.environ.get(f"MLFLOW_TRACKING_{name}") for name in ("USERNAME", "PASSWORD", "TOKEN"))
    try:
        response = requests.get(
            f"{uri}/api/2.0/mlflow/{endpoint}",
            params=query,
            auth=(user, password) if user and password and "@" not in uri else None,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            proxies={"no_proxy": no_proxy()},
            timeout=_SECONDS,
        )
        if response.status_code in {502, 503, 504}:
            raise Unreachable(f"HTTP status {response.status_code}")
        answer = response.json()
    except (requests.exceptions.SSLError, requests.JSONDecodeError):
        return None
    except requests.Timeout:
        raise Unreachable(f"no reply in {_SECONDS} s") from None
    except requests.RequestException:
        raise Unreachable("no connection") from None
    return answer if response.ok and isinstance(answer, dict) else None


def accepts(uri: str) -> bool:
    return _get(uri, "experiments/search", max_results=1) is not None


def run_info(uri: str, run_id: str) -> dict[str, Any] | None:
    """With the keys of MLflow's RunInfo."""
    return (_get(uri, "runs/get", run_id=run_id) or {}).get("run", {}).get("info")
