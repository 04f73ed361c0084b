"""femop's version, also when it runs from a checkout that is not installed."""

import tomllib
from importlib import metadata
from pathlib import Path


def version() -> str:
    try:
        return metadata.version("femop")
    except metadata.PackageNotFoundError:
        with (Path(__file__).parents[2] / "pyproject.toml").open("rb") as file:
            return tomllib.load(file)["project"]["version"]
