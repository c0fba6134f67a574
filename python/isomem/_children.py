"""A child of a PE is no PE, though it inherits the launcher's variables."""

import ctypes
import os

_OWNER = "_ISOMEM_TORCH_RANK"
_LAUNCHED = "_ISOMEM_LAUNCHED"
_LAUNCHERS = ("ISOMEM_ADDRESS", "ISOMEM_PE", "PMIX_NAMESPACE", "PMIX_RANK", "PMI_RANK")


def _torch_rank() -> str:
    return " ".join(os.environ.get(name, "") for name in ("MASTER_ADDR", "MASTER_PORT", "RANK"))


def _launch() -> str:
    return " ".join(os.environ.get(name, "") for name in _LAUNCHERS).strip()


def is_launched() -> bool:
    """True if settings or a launcher name the job of this very process, and not of its parent."""
    owner, _, launch = os.environ.get(_LAUNCHED, "").partition(" ")
    is_inherited = launch == _launch() and owner != str(os.getpid())
    return "ISOMEM_RUN_ALONE" in os.environ or (bool(_launch()) and not is_inherited)


def note_start() -> None:
    """Call it after an instance has started."""
    # The library has set this behind the back of os.environ, of which children often get a copy.
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    if claims := getenv(b"ISOMEM_CLAIMS"):
        os.environb[b"ISOMEM_CLAIMS"] = claims
    if _launch() and is_launched():
        os.environ[_LAUNCHED] = f"{os.getpid()} {_launch()}"
    if "RANK" in os.environ and not inherits_torch_rank():
        os.environ[_OWNER] = f"{os.getpid()} {_torch_rank()}"


def inherits_torch_rank() -> bool:
    """True if torch's variables are those of a PE from which this process descends."""
    owner, _, rank = os.environ.get(_OWNER, "").partition(" ")
    return rank == _torch_rank() and owner != str(os.getpid())
