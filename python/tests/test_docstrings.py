"""The docstrings are Python's reference, so they must give every call's arguments and result."""

import ast
import importlib
import importlib.util
import inspect
import pydoc
import re
from pathlib import Path

import pytest

# Programs get the other classes from calls, and never make them.
MADE_BY_PROGRAMS = {"Endpoint", "Error", "Layer", "Queue", "Team"}
# This one follows torch's class of the same name, and torch's manual.
TORCHS = {"TokenSwitch"}


def public(module):
    """Yields each public name with its object, and with the function that takes its arguments."""
    for name in set(module.__all__) - TORCHS:
        thing = getattr(module, name)
        if not inspect.isclass(thing):
            yield name, thing, thing if inspect.isfunction(thing) else None
            continue
        yield name, thing, thing.__init__ if name in MADE_BY_PROGRAMS else None
        for key, member in vars(thing).items():
            if not key.startswith("_") and not inspect.ismemberdescriptor(member):
                yield key, member, member if inspect.isfunction(member) else None


@pytest.mark.parametrize("name", ["isomem", "isomem.cuda", "isomem.moe"])
def test_every_public_name_has_its_arguments_and_result(name):
    module = importlib.import_module(name)
    page = pydoc.render_doc(module, renderer=pydoc.plaintext)
    faults = []
    for key, thing, function in public(module):
        text = thing.__doc__ or ""
        if not text or not re.search(rf"\b{key}\b", page):
            faults.append(f"{key} has no docstring, or pydoc does not show it")
        if not function:
            continue
        signature = inspect.signature(function)
        for argument in set(signature.parameters) - {"self"}:
            if not re.search(rf"`{argument}\b|^ *{argument}:", text, re.MULTILINE):
                faults.append(f"{key} does not describe {argument}")
        if signature.return_annotation not in (None, "None") and "returns" not in text.lower():
            faults.append(f"{key} does not say what it returns")
    assert not faults, "\n".join(faults)


def test_tritons_calls_are_listed_with_their_arguments():
    """pydoc shows the docstring of a Triton function, but not its signature."""
    module = ast.parse(Path(importlib.util.find_spec("isomem.triton").origin).read_text())
    listed = re.sub(r"=[^,)]+", "", ast.get_docstring(module))
    calls = [node for node in module.body if getattr(node, "decorator_list", None)]
    assert calls
    for call in (call for call in calls if not call.name.startswith("_")):
        assert ast.get_docstring(call), call.name
        assert f"{call.name}({', '.join(argument.arg for argument in call.args.args)})" in listed
