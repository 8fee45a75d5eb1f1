"""Running a function in an interpreter of its own."""

import inspect
import json
import os
import subprocess
import sys
import textwrap


def in_fresh_process(function, **environment):
    """What `function()` returns there, through JSON. It must import all that it uses."""
    source = textwrap.dedent(inspect.getsource(function))
    source += f"\nimport json\nprint(json.dumps({function.__name__}()))"
    done = subprocess.run(
        [sys.executable, "-c", source],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])
