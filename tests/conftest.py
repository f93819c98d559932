import os

import pytest
from helpers import make_policy, train

from joppo.data import scenes
from joppo.tasks.scoring import ATTRIBUTES


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """No test reaches the user's cache, W&B account or Slurm job."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("WANDB_", "SLURM_"))]:
            patch.delenv(name)
        for name in ("JOPPO_CACHE", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "WANDB_CACHE_DIR", "NETRC"):
            patch.setenv(name, str(home / name.lower()))
        yield


@pytest.fixture(scope="session")
def splits(private_environment):
    return scenes.read(os.environ["JOPPO_CACHE"], ATTRIBUTES, 32, 12, 12)


@pytest.fixture
def policy():
    return make_policy()


@pytest.fixture(scope="session")
def smoke(private_environment, tmp_path_factory):
    """One finished run of `+experiment=smoke`."""
    return train(tmp_path_factory.mktemp("smoke"))
