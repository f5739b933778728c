"""Makes the venv for `make`, with a torch in it: `python scripts/make_venv.py FOLDER`.

Without this, pip would download gigabytes of CUDA on Linux even if there is no GPU.
"""

import importlib.metadata
import shutil
import subprocess
import sys
import venv
from pathlib import Path

MIN_TORCH = (2, 11)
TESTED_TORCH = "2.13.0"


def succeeds(*command: str | Path, quiet: bool = False) -> bool:
    return subprocess.run(command, capture_output=quiet, check=False).returncode == 0


def installed_torch() -> Path | None:
    """Returns the folder from which this Python imports torch, if that is new enough."""
    try:
        torch = importlib.metadata.distribution("torch")
    except importlib.metadata.PackageNotFoundError:
        return None
    new_enough = tuple(map(int, torch.version.split(".")[:2])) >= MIN_TORCH
    return Path(str(torch.locate_file(""))) if new_enough else None


def install_cpu_torch(python: Path) -> bool:
    pip = (python, "-m", "pip", "install", "--quiet")
    # Try pip's own indexes first. Failing that, uv knows where PyTorch's index is.
    if succeeds(*pip, f"torch=={TESTED_TORCH}+cpu", quiet=True):
        return True
    uv = (python, "-m", "uv", "pip", "install", "--python", python, "--torch-backend", "cpu")
    return succeeds(*pip, "uv") and succeeds(*uv, f"torch=={TESTED_TORCH}")


def main(folder: Path) -> None:
    if not (3, 10) <= sys.version_info[:2] <= (3, 13):
        sys.exit("error: runner needs Python 3.10 to 3.13. Name one: make PYTHON=python3.13")
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True, symlinks=True)
    if succeeds(python, "-m", "pip", "show", "torch", quiet=True):
        return
    if found := installed_torch():
        print(f"Using the torch in {found}")
        # The venv's own packages still take precedence.
        packages = next(folder.glob("lib/python*/site-packages"))
        (packages / "torch_from_outside.pth").write_text(f"{found}\n")
    elif sys.platform == "linux" and not (
        shutil.which("nvidia-smi") and succeeds("nvidia-smi", "-L", quiet=True)
    ):
        print("No NVIDIA GPU: installing torch's CPU build", flush=True)
        if not install_cpu_torch(python):
            print("The CPU build could not be fetched: taking the default one, which is larger")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
