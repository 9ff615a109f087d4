"""Weights named `hf://owner/name`, from the Hugging Face Hub's cache or the Hub itself."""

import re
from pathlib import Path

from orchestrator.errors import InputError, Problem

_ADDRESS = re.compile(r"hf://(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>[\w.-]+))?(?:/(?P<file>.+))?")
_KEY = ("network", "weights")


def hub_file(address: str, download: bool) -> Path | None:
    """A file that is cached is used without asking the Hub, so that a rerun is quick and gets the same weights."""
    import huggingface_hub
    from huggingface_hub import errors

    parts = _ADDRESS.fullmatch(address.rstrip("/"))
    if not parts:
        fix = "write hf://owner/name, such as hf://timm/resnet18.a1_in1k"
        raise InputError(Problem(f"`{address}` is not the address of a model", fix, key=_KEY))
    repo, revision, file = parts["repo"], parts["revision"], parts["file"] or "model.safetensors"
    try:
        cached = huggingface_hub.try_to_load_from_cache(repo, file, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repo, file, revision=revision)) if download else None
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.RemoteEntryNotFoundError, ValueError):
        message = f"the Hugging Face Hub has no `{file}` in `{repo}` that you may read"
        raise InputError(Problem(message, "check the name; a private model needs HF_TOKEN", key=_KEY)) from None
    except Exception as error:  # The Hub's client lets its HTTP library's errors through, and changes that library.
        fix = (
            f"on a machine that is online, run `hf download {repo} {file} --local-dir .`, "
            f"bring {file} here, and set `network.weights` to its path"
        )
        raise InputError(
            Problem(f"`{address}` could not be downloaded ({type(error).__name__})", fix, key=_KEY)
        ) from None
