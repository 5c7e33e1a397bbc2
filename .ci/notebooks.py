"""Run the notebooks, or those named, from a temporary folder. They must be committed without outputs."""

import os
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


def fault(path: Path, folder: str) -> str | None:
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    if any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells):
        return "it holds outputs; clear them"
    # With no folders to search, the kernel is this interpreter, and not one that the user registered.
    kernel = KernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    if os.name == "posix":  # opens no port
        kernel.transport, kernel.ip = "ipc", os.path.join(folder, "kernel")
    try:
        NotebookClient(notebook, kernel, timeout=600).execute(cwd=folder, cleanup_kc=True)
    except CellExecutionError as error:
        return str(error)
    return None


def main(paths: list[Path]) -> int:
    failed = not paths
    with tempfile.TemporaryDirectory() as folder:
        os.environ["JAXGLMM_CACHE_DIR"] = os.environ["IPYTHONDIR"] = folder
        for path in paths:
            start = time.perf_counter()
            found = fault(path, tempfile.mkdtemp(dir=folder))
            print(f"{path.name}: {found or 'ok'} ({time.perf_counter() - start:.0f} s)", flush=True)
            failed |= found is not None
    return int(failed)


if __name__ == "__main__":
    sys.exit(main([Path(name) for name in sys.argv[1:]] or NOTEBOOKS))
