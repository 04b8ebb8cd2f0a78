import json
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainshed.core.errors import UserError
from trainshed.jobs.inputs import manifests
from trainshed.jobs.inputs.manifests import parse_augmented_manifest, parse_manifest

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=100)
PREFIX = '{"prefix": "s3://b/p/"}'
VALUES = ['"k"', '""', '"s3://b/k"', '"s3://"', '"\\ud800"', '"\\u0000"', '"\u2028"', "null", "NaN"]
VALUES += ["1e999", "9" * 5000, "[]", "{}", PREFIX, '{"prefix": 1}', '{"prefix": ["s3://b"]}', "]"]


def listed(text):
    return list(parse_manifest(text))


def records(text):
    return list(parse_augmented_manifest(text, ["a-ref", "b"]))


@SEEDED
@given(st.lists(st.sampled_from(VALUES), max_size=4))
def test_any_manifest_is_read_or_refused(values):
    with suppress(UserError):
        for location, key in listed(f"[{','.join([PREFIX, *values])}]"):
            assert location.key.encode().endswith(key.encode())


@SEEDED
@given(st.sampled_from(VALUES), st.sampled_from(VALUES))
def test_any_record_is_read_or_refused(first, second):
    with suppress(UserError):
        ((location, label),) = records(f'{{"a-ref": {first}, "b": {second}}}')
        assert (str(location), type(label.encode())) == ("s3://b/k", bytes)


@SEEDED
@given(st.text(min_size=1), st.booleans())
def test_any_text_survives_as_a_key_and_as_a_label(text, escaped):
    written = json.dumps(text, ensure_ascii=escaped)
    assert listed(f"[{PREFIX}, {written}]")[0][0].key == f"p/{text}"
    assert records(f'{{"a-ref": "s3://b/k", "b": {written}}}\r\n')[0][1] == text


def test_no_depth_of_nesting_overflows_the_stack():
    for depth in range(sys.getrecursionlimit() - 100, sys.getrecursionlimit()):
        nested = "[" * depth + "]" * depth
        with pytest.raises(UserError):
            listed(f'[{{"prefix": {nested}}}]')
        with pytest.raises(UserError):
            records(f'{{"a-ref": {nested}, "b": 1}}')
        with suppress(UserError):
            records(f'{{"a-ref": "s3://b/k", "b": {nested}}}')


def test_limits_are_named():
    with pytest.raises(UserError, match="more than 5,000,000 entries"):
        listed(f"[{PREFIX}" + ",0" * manifests.MAX_ENTRIES + "]")
    with pytest.raises(UserError, match="more than 5,000,000 lines"):
        records("\n" * (manifests.MAX_ENTRIES + 1))
    with pytest.raises(UserError, match="line 1 is longer than"):
        records("[" * (manifests.MAX_LINE_CHARACTERS + 1))
    with pytest.raises(UserError, match="entry 1 is longer than any S3 URI"):
        listed(f'[{{"prefix": "s3://b/{"p" * 2000}"}}, "k"]')
