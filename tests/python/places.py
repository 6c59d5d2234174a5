"""Where the tests find the programs and the optional third-party data."""

import lzma
import os
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TIERCEL_BUILD", ROOT / "build")).resolve()
DATA = Path(os.environ.get("TIERCEL_TEST_DATA", ROOT.parent / "shared" / "data")).resolve()


def shared_model(name):
    """One of the data's compressed models, unpacked into the build folder."""
    path = BUILD / "models" / f"{name}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        model = lzma.decompress((DATA / "models" / f"{name}.onnx.xz").read_bytes())
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as whole:
            whole.write(model)
        os.replace(whole.name, path)
    return path
