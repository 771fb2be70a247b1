"""A `python=` whose real ONNX Runtime waits, crashes, hangs or computes wrongly under chosen options."""

import sys

_PYTHON = """\
#!{python}
import os, runpy, signal, sys, time
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

Session = onnxruntime.InferenceSession
real_load, real_run = Session.__init__, Session.run


def load(self, path, options, **others):
    real_load(self, path, options, **others)
    try:
        denormals = options.get_session_config_entry("session.set_denormal_as_zero")
    except RuntimeError:
        denormals = None
    self.facts = dict(
        model=path,
        no_pattern=not options.enable_mem_pattern,
        other_order=int(options.execution_order) == 1,
        denormals=bool(denormals),
        huge_pages="GLIBC_TUNABLES" in os.environ,
    )
    self.wait_ms = 0 if path.endswith("probe.onnx") else planted(**self.facts)


def run(self, *arguments, **options):
    outputs = real_run(self, *arguments, **options)
    if self.wait_ms == "wrong":
        return [2 * output for output in outputs]
    time.sleep(self.wait_ms / 1e3)
    return outputs


def planted(model, no_pattern, other_order, denormals, huge_pages):
{body}


Session.__init__, Session.run = load, run
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def planted_setup(folder, *lines):
    """The lines are a function's body. It returns the ms that each inference waits, or "wrong"."""
    path = folder / "planted-python"
    path.write_text(_PYTHON.format(python=sys.executable, body="\n".join(f"    {line}" for line in lines)))
    path.chmod(0o755)
    return f"ort,threads=1,python={path}"
