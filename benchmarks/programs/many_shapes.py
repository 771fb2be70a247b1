"""Makes a million calls, no two with the same shapes, and prints its memory and the hook's disk space.

python many_shapes.py MODEL
"""

import itertools
import json
import os
import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort


def main():
    session = ort.InferenceSession(sys.argv[1])
    for sizes in itertools.product(range(1, 101), repeat=3):
        session.run(None, {"x": np.empty((*sizes, 0), np.float32)})
    startup = Path(os.environ.get("PYTHONPATH", "").split(os.pathsep)[0])
    files = startup.parent.rglob("*") if (startup / "sitecustomize.py").exists() else ()
    disk = sum(path.stat().st_blocks * 512 for path in files)
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    print(json.dumps({"memory": int(peak.split()[1]) * 1024, "disk": disk}))


if __name__ == "__main__":
    main()
