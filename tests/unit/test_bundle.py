"""Copying a vendor's code into a script. Each test writes a small package, and runs the copy of its function `f`."""

import ast
import math
import subprocess
import sys
from types import SimpleNamespace

import pytest

from harness.child.drivers.offline import Offline
from harness.child.loopback import restrict_listeners
from harness.child.protocol.requests import Adapter, Medium, Request
from harness.judging import registry
from harness.matrix.schema.workloads import BUILT_IN
from harness.models import FetchedModels, Model
from harness.results.redact import Redactor
from harness.run.reproducer import script
from harness.run.reproducer.bundle import Bundle
from harness.run.reproducer.details import NoScript
from harness.run.reproducer.literals import Literals
from harness.script.references import HostReference
from tests.unit import builders

SIBLING = "LIMIT = 1\n\n\ndef helper():\n    return LIMIT\n\n\ndef unused():\n    return 'never copied'\n"


@pytest.fixture
def bundled(tmp_path):
    def bundle_of(main, reserved=(), **others):
        package = tmp_path / "acme"
        package.mkdir()
        for name, text in {"__init__": "", "sibling": SIBLING, "main": main, **others}.items():
            (package / f"{name}.py").write_bytes(text.encode())
        bundle = Bundle(reserved)
        return bundle, bundle.add_from(package / "main.py", "f")

    return bundle_of


def source_of(bundle):
    bundle.add_methods_for("")
    imports = ["from __future__ import annotations", *bundle.imports(standard=True), *bundle.imports(standard=False)]
    return "\n".join([*imports, *(text for _, text in bundle.sources())])


def evaluated(bundle, expression):
    """The value of an expression in the script, which must import neither the harness nor the vendor's package."""
    source = source_of(bundle)
    for node in ast.walk(ast.parse(source, feature_version=(3, 9))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not ast.unparse(node).split()[1].startswith((".", "harness", "acme")), ast.unparse(node)
    # A dataclass looks for its module in `sys.modules`.
    names = {"__name__": "__main__", "__file__": "script.py"}
    exec(source, names)
    return eval(expression, names)


PACKAGES = {
    "a constant of the same name in two files": (
        "from .sibling import helper\nLIMIT = 2\ndef f():\n    return helper(), LIMIT",
        (1, 2),
    ),
    "a function of the same name in two files": (
        "from . import sibling\ndef helper():\n    return 2\ndef f():\n    return helper(), sibling.helper()",
        (2, 1),
    ),
    "a local variable with the name of a copied one": (
        "from . import sibling\ndef f():\n    LIMIT = 2\n    return LIMIT, sibling.LIMIT",
        (2, 1),
    ),
    "a local variable with the name that an alias stands for": (
        "from .sibling import LIMIT as THEIRS, helper\ndef f(LIMIT=2):\n    return helper(), LIMIT, THEIRS",
        (1, 2, 1),
    ),
    "a local variable with the name of a function that is already copied": (
        "from . import sibling\ndef g(helper=2):\n    return helper, sibling.helper()\n"
        "def f():\n    return sibling.helper(), g()",
        (1, (2, 1)),
    ),
    "a module's attribute with the name of a built-in": (
        "from . import other\ndef f():\n    return other.max(1, 2), max(1, 2)",
        ("theirs", 2),
    ),
    "an attribute of a module's attribute": ("from . import sibling\ndef f():\n    return sibling.LIMIT.real", 1),
    "an absolute import of the package": ("import acme.sibling\ndef f():\n    return acme.sibling.helper()", 1),
    "aliases of the package's names": (
        "import acme.sibling as s\nfrom .sibling import helper as h\ndef f():\n    return s.LIMIT, h()",
        (1, 1),
    ),
    "aliases of the standard library": (
        "import os.path as p\nimport os.path\nfrom math import sqrt as root\n"
        "def f():\n    return p.basename('a/b'), os.path.dirname('a/b'), root(4)",
        ("b", "a", 2),
    ),
    "one name for two things of the standard library": (
        "from math import sqrt\nfrom . import other\ndef f():\n    return sqrt(4), other.sqrt(-4)",
        (2, 2j),
    ),
    "a function with the name of a module that is imported later": (
        "from . import other\ndef json():\n    return 1\ndef f():\n    return json(), other.dump()",
        (1, "[]"),
    ),
    "the harness as a module": ("import harness\ndef f():\n    return harness.Findings(no_proof='a').no_proof", "a"),
    "a name of the harness under an alias": (
        "from harness import Findings as F\ndef f():\n    return F.wrong_output('no', 's').wrong.message",
        "s: no",
    ),
    "text that is not ASCII before a renamed name": (
        "from . import sibling\nLIMIT = 2\n"
        "def f():\n    return '模型é', LIMIT, '🙂', sibling.LIMIT, f'é{sibling.LIMIT}'",
        ("模型é", 2, "🙂", 1, "é1"),
    ),
    "a byte order mark and CRLF": (
        "\ufefffrom . import sibling\r\n\r\nLIMIT = 2\r\n\r\ndef f():\r\n    return LIMIT, sibling.LIMIT\r\n",
        (2, 1),
    ),
    "a decorated class with a method that only a library calls": (
        "import dataclasses, json\n@dataclasses.dataclass\nclass Point:\n    x: int = 1\n"
        "class Encoder(json.JSONEncoder):\n    def default(self, value):\n        return value.x\n"
        "def f():\n    return json.dumps(Point(), cls=Encoder)",
        "1",
    ),
}
OTHER = (
    "import json\nfrom cmath import sqrt\n\n\ndef max(*_):\n    return 'theirs'\n\n\n"
    "def dump():\n    return json.dumps([])\n"
)


@pytest.mark.parametrize(("main", "expected"), PACKAGES.values(), ids=PACKAGES)
def test_the_copy_does_what_the_package_does(bundled, main, expected):
    bundle, name = bundled(main, other=OTHER)
    assert evaluated(bundle, f"{name}()") == expected
    assert "never copied" not in source_of(bundle)


def test_a_name_that_the_script_has_reserved_gets_a_number(bundled):
    bundle, name = bundled("def f(n=1):\n    return n and f(n - 1) + 5", reserved=["f"])
    assert (name, evaluated(bundle, "f_2()")) == ("f_2", 5)


@pytest.mark.parametrize(
    ("main", "words"),
    [
        ("from . import sibling\ndef f():\n    return vars(sibling)", "main.py uses the module sibling as a value"),
        (
            "from .other import dump\ndef os():\n    pass\ndef f():\n    return os(), dump()",
            "`import os.path` needs the name os, which other copied code has",
        ),
        ("def g():\n    pass", "main.py does not define f"),
    ],
)
def test_code_that_cannot_be_copied_gets_no_script_and_a_reason(bundled, main, words):
    with pytest.raises(NoScript, match=words):
        bundled(main, other="import os.path\ndef dump():\n    return os.path.sep")


def test_the_copy_of_the_import_hook_lets_other_imports_work():
    bundle = Bundle(())
    bundle.add(restrict_listeners)
    program = (
        f"{source_of(bundle)}\nrestrict_listeners()\nimport colorsys\nprint(sys.meta_path[0].find_spec('colorsys'))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "None\n"


def test_a_function_inside_another_gets_no_script():
    with pytest.raises(NoScript, match="is not defined at the top level"):
        Bundle(()).add(lambda: None)


@pytest.mark.parametrize(
    "main",
    [
        "API_KEY = 'hunter2-0123456789'\ndef f():\n    return API_KEY",
        "API_KEY: str = 'hunter2-0123456789'\ndef f():\n    return API_KEY",
        "def f():\n    return dict(password='hunter2-0123456789')['password']",
        "def f():\n    return {'api_key': 'hunter2-0123456789'}['api_key']",
    ],
)
def test_a_secret_in_a_vendors_source_is_masked(bundled, main):
    bundle, _ = bundled(main)
    record = builders.record("crashed")
    details = SimpleNamespace(models=FetchedModels({}), wrong=None, actions=list)
    writer = script._Writer(record, details, Redactor())
    writer._bundle = bundle
    (text,) = writer._copied_sources()
    names = {}
    exec(text, names)
    assert ("hunter2" in text, names["f"]()) == (False, "***")


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_workloads_requests_and_judge_can_be_copied_together(name):
    workload, bundle = registry.named(name), Bundle(())
    run, judge = bundle.add_from(workload.requests, "run"), f"{bundle.add(type(workload))}.judge"
    bundle.add_methods_for(judge)
    assert evaluated(bundle, f"callable({run}) and callable({judge})")


@pytest.mark.parametrize("value", ["'''\"\"\"\n\\", "\u202e\x1b{0}", {"a": [(1,), None, True, 0.5]}, [math.inf]])
def test_a_value_comes_back_as_it_was_from_one_line_of_plain_text(value):
    source = Literals(str, Bundle(()), FetchedModels({}))(value)
    assert (eval(source), source.isprintable()) == (value, True)


def test_a_request_brings_its_classes_and_the_folder_of_a_fetched_model_becomes_its_recipe():
    models = FetchedModels({}, by_folder={"/cache/m": Model("/cache/m", "m", recipe=(math.sqrt, 4))})
    literal = Literals(str, Bundle(()), models)
    source = literal(Request([7], 2, adapter=Adapter("/cache/m", 1)))
    assert source == "Request(prompt=[7], new_tokens=2, adapter=Adapter(model=sqrt(4), seed=1))"
    assert evaluated(literal.bundle, source).adapter.model == 2


def test_comments_are_left_out_of_the_harnesss_code_only(bundled):
    bundle, _ = bundled("def f():\n    # The vendor's reason.\n    return 1\n")
    bundle.add(restrict_listeners)
    comments = [line.strip() for line in source_of(bundle).splitlines() if line.lstrip().startswith("#")]
    assert comments == ["# The vendor's reason."]


def test_annotations_are_left_out_of_the_harnesss_functions_only(bundled):
    bundle, _ = bundled("def f(n: int = 1) -> int:\n    return n\n")
    bundle.add(restrict_listeners)
    signatures = [line.strip() for line in source_of(bundle).splitlines() if line.lstrip().startswith("def ")]
    assert "def __init__(self, host_name, port, world_size=None, is_master=False, *args, **kwargs):" in signatures
    assert [line for line in signatures if "->" in line] == ["def f(n: int = 1) -> int:"]


@pytest.mark.parametrize(
    ("fields", "copied"),
    [
        ({}, []),
        ({"adapter": Adapter("m", 1)}, ["def write_adapter(", "def applied("]),
        ({"medium": Medium("image", 0)}, ["def image_url(", "def audio("]),
    ],
)
def test_the_code_of_adapters_and_media_is_copied_only_for_a_request_that_has_one(fields, copied):
    literal = Literals(str, Bundle(()), FetchedModels({}))
    code = f"{literal(Offline)}.generate, {literal(HostReference)}.score, {literal(Request([7], 2, **fields))}"
    literal.bundle.add_methods_for(code)
    optional = ["def write_adapter(", "def applied(", "def image_url(", "def audio("]
    assert [each for each in optional if each in source_of(literal.bundle)] == copied
