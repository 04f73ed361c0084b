"""Writes api.md from the docstrings. Run it after changing a public name or its docstring."""

import functools
import importlib
import inspect
import re
import textwrap
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
MODULES = ("femop", "femop.kernels", "femop.plots", "femop.theory", "femop.torch")
RESULTS = {
    "femop.neural": ["OutputField"],
    "femop.studies": ["Study", "smooth_inputs"],
    "femop.audits": ["Audit"],
    "femop.estimates": ["EstimatedField", "ErrorBound"],
    "femop.solvers": ["GalerkinOperator", "KarhunenLoeve"],
    "femop.solvers.fredholm": ["FredholmSolution"],
}
INTRO = """# API reference

This page is written from the docstrings by `python docs/write_api.py`. Points are `(n, d)` arrays,
and values are `(n,)`, `(n, c)` or `(batch, n, c)`. Names that are not listed here or on another
page of the manual are internal.
"""


def signature(function):
    """Return the parameters and their defaults. The docstrings give the types."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # an exception that adds nothing to its built-in base
        return ""
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return re.sub(r"<class '([\w.]+)'>", r"\1", str(inspect.Signature(bare)))


def markdown(docstring):
    """Turn sections such as `Args:` into lists."""
    paragraphs = [
        "Args:\n" + textwrap.indent(each, "    ") if re.match(r"[a-z_]+: ", each) else each
        for each in inspect.cleandoc(docstring).split("\n\n")
    ]
    text = re.sub(r"\n {8}", " ", "\n\n".join(paragraphs))
    text = re.sub(r"^ {4}((?:\w+, )*\w+): ", r"- `\1`: ", text, flags=re.M)
    text = re.sub(r"^(Returns:)\n {4}(.*(?:\n {4}.*)*)", r"\1 \2", text, flags=re.M)
    return re.sub(r"^(\w+:)\n(?=- )", r"\1\n\n", text, flags=re.M)


def members(cls):
    """Yield the documented methods and properties that femop gives a class."""
    for name in sorted(dir(cls)):
        owners = [vars(base)[name] for base in cls.__mro__ if name in vars(base) and ours(base)]
        documented = [each for each in owners if is_code(each) and each.__doc__]
        if documented and (not name.startswith("_") or name == "__call__"):
            call = signature(getattr(cls, name)) if callable(documented[0]) else ""
            text = markdown(documented[0].__doc__).replace("\n", "\n  ").replace("\n  \n", "\n\n")
            yield f"- `{name}{call}`: {text}"


def ours(thing):
    return getattr(thing, "__module__", "").startswith("femop")


def is_code(thing):
    kinds = property | functools.cached_property | staticmethod
    return inspect.isfunction(thing) or isinstance(thing, kinds)


def page():
    parts, seen = [INTRO.strip()], []
    listed = {name: importlib.import_module(name).__all__ for name in MODULES}
    for module, names in (listed | RESULTS).items():
        parts.append(f"## {module}")
        for name in sorted(names, key=str.lower):
            thing = getattr(importlib.import_module(module), name)
            if not (callable(thing) and ours(thing)) or thing in seen:
                continue
            seen.append(thing)
            call = "" if module in RESULTS and inspect.isclass(thing) else signature(thing)
            parts += [f"### {name}", f"`{name}{call}`" * bool(call), markdown(thing.__doc__)]
            parts.append("\n".join(members(thing)) if inspect.isclass(thing) else "")
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
