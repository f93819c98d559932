"""Draw a finished run's result, as the README shows it: python experiments/figure.py RUN_FOLDER docs/para_joint.png"""

import sys
from pathlib import Path

from joppo.evaluation import plots
from joppo.evaluation.folder import RunFolder
from joppo.files import read_json

if __name__ == "__main__":
    run, picture = RunFolder(Path(sys.argv[1])), sys.argv[2]
    plots.outcome(run.read_history(), read_json(run.samples)["parts"][0]).savefig(picture, dpi=100)
