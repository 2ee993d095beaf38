"""What holds for every matrix, and for every pile of settings."""

import copy
import itertools

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.matrix.schema.settings import merge
from tests.unit.seeded import seeded

AXES = {
    "device": ["cpu", "cuda", "npu"],
    "backend": ["auto", "FA2", "TRITON_ATTN"],
    "cudagraph_mode": ["NONE", "FULL"],
    "dtype": ["float16", "bfloat16"],
    "block_size": ["16", "32"],
}


def some_of(values):
    return st.lists(st.sampled_from(values), min_size=1, unique=True)


@st.composite
def matrices(draw):
    names = {"device", *draw(some_of(list(AXES)))}
    axes = {name: draw(some_of(AXES[name])) for name in draw(st.permutations(sorted(names)))}
    selectors = some_of(list(axes)).flatmap(lambda keys: st.fixed_dictionaries({k: some_of(axes[k]) for k in keys}))
    # An axis that no selector names, with a value that an included case alone has.
    included = {name: values[0] for name, values in axes.items()} | {"seed": draw(some_of(["1", "2"]))}
    return {"axes": axes, "exclude": draw(st.lists(selectors, max_size=3)), "include": [included]}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("properties") / "m.yaml"

    def load(content):
        path.write_text(yaml.safe_dump(content, sort_keys=False))
        return harness.load_matrix(path)

    return load


def selects(selector, row):
    return all(row[axis] in labels for axis, labels in selector.items())


@seeded
@given(content=matrices())
def test_the_cases_are_the_product_less_the_excluded_and_then_the_included(load, content):
    axes, (included,) = content["axes"], content["include"]
    rows = [dict(zip(axes, labels, strict=True)) for labels in itertools.product(*axes.values())]
    rows = [row for row in rows if not any(selects(selector, row) for selector in content["exclude"])]
    rows += [included | {"seed": seed} for seed in included["seed"]]
    cases = load(content).cases
    assert [case.axes for case in cases] == rows
    assert len({case.id for case in cases}) == len(rows)


@seeded
@given(content=matrices())
def test_an_id_does_not_depend_on_the_files_order(load, content):
    axes = {name: values[::-1] for name, values in reversed(content["axes"].items())}
    turned = content | {"axes": axes, "exclude": content["exclude"][::-1]}
    assert {case.id: case.axes for case in load(turned).cases} == {case.id: case.axes for case in load(content).cases}


@seeded
@given(content=matrices(), data=st.data())
def test_the_last_rule_that_matches_holds(load, content, data):
    axes = content["axes"]
    selectors = st.fixed_dictionaries({}, optional={name: some_of(values) for name, values in axes.items()})
    whens = data.draw(st.lists(selectors, max_size=4))
    rules = [{"when": when, "status": "crashed", "reason": f"rule {n}"} for n, when in enumerate(whens)]
    for case in load({"axes": axes, "expect": rules}).cases:
        matching = [rule["reason"] for rule in rules if selects(rule["when"], case.axes)]
        assert getattr(case.rule({}), "reason", None) == (matching[-1] if matching else None)


@seeded
@given(labels=st.lists(st.text("ab_ :[=é", min_size=1, max_size=3), min_size=2, unique=True), long=st.booleans())
def test_different_labels_give_different_ids_that_pytest_takes_back(load, labels, long):
    labels = ["x" * 80 * long + label for label in labels]
    ids = [case.id for case in load({"axes": {"device": "cpu", "v": {label: {} for label in labels}}}).cases]
    assert len(set(ids)) == len(labels)
    assert not set("".join(ids)) & set(":[ ")


# Few keys, so that layers meet.
KEYS = st.sampled_from("abc")
SCALARS = st.none() | st.integers(0, 3) | st.lists(st.integers(0, 3), max_size=2)
LAYER = st.dictionaries(KEYS, st.recursive(SCALARS, lambda inner: st.dictionaries(KEYS, inner), max_leaves=4))
LAYERS = st.lists(LAYER, min_size=1, max_size=4)


def leaves(mapping, path=()):
    for key, value in mapping.items():
        yield from leaves(value, (*path, key)) if isinstance(value, dict) else [((*path, key), value)]


def replaces(layer, path):
    """Whether the layer has a value at `path`, or anything but a mapping on the way there."""
    for key in path:
        if not isinstance(layer, dict):
            return True
        if key not in layer:
            return False
        layer = layer[key]
    return True


@seeded
@given(layers=LAYERS)
def test_a_setting_lasts_exactly_until_a_later_layer_replaces_it(layers):
    lasting = {
        path: value
        for number, layer in enumerate(layers, 1)
        for path, value in leaves(layer)
        if not any(replaces(later, path) for later in layers[number:])
    }
    assert dict(leaves(merge(*layers))) == lasting


@seeded
@given(layers=LAYERS, top=LAYER)
def test_settings_can_be_merged_in_steps(layers, top):
    assert merge(merge(*layers), top) == merge(*layers, top) == merge({}, *layers, top, top)


@seeded
@given(layers=LAYERS)
def test_merged_settings_share_no_mapping_with_their_layers(layers):
    def empty(mapping):
        for value in mapping.values():
            if isinstance(value, dict):
                empty(value)
        mapping.clear()

    before = copy.deepcopy(layers)
    empty(merge(*layers))
    assert layers == before
