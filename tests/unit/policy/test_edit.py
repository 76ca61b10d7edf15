"""An edit changes its own entry, and no other byte."""

import codecs
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from postsift.engine.errors import PostsiftError
from postsift.engine.policy.edit import edit_list
from postsift.engine.policy.lint import warnings
from postsift.engine.policy.load import load_policy

RULE = "[[rules]]\nname = 'R{}'\nsubject = '''\n[origin]\nblock = [\"grüße\"]'''\npoints = 1\n"
SAVED_AS = {
    "utf-8": lambda text: text.encode(),
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16, big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "a stray byte": lambda text: text.encode().replace("é".encode(), b"\xe9\x81"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2).encode(),
}
LAYOUTS = [
    "[origin]\nblock = []",
    '[Origin]\nBlock = [ "a.test" ,\'b.test\' ] # ["c.test"]\n',
    '[origin]\nblock = [\n\t"a.test", # why\n\t# "b.test",\n]\n',
    '[origin]\nblock = [ # all\n  "a.test"\n  , "b.test" # why\n]\n',
    '[origin]\nblock = [\n  "a.test" # why\n]\n',
    '[origin]\nblock = [\n  "a.test"]\n',
    'origin . "block" = ["a.test",]\n',
    'origin = { allow = ["b.test"], block = ["a.test"] }\n',
    RULE.format(1) + '[origin]\nblock = ["a.test"]\n' + RULE.format(2),
]
WITHOUT_THE_LIST = [
    "",
    "[origin]",
    "[origin] # ours\nallow = [\n]\n\n[dns]\n",
    "origin.allow = []\nrecipients.'x.test'.tag = 1\n[dns]\n",
    "origin = {}\nrecipients = { 'Pat@Example.org' = { tag = 1 } }\n",
    "[recipients]\n'pat@example.org'.tag = 1\n",
    "recipients = { 'x.test' = { tag = 1 } }",
    RULE.format(1) + "[recipients.'x.test']\n" + RULE.format(2),
]


def is_within(part, whole):
    rest = iter(whole)
    return all(byte in rest for byte in part)


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_adding_and_removing_gives_the_same_bytes(tmp_path, save):
    path = tmp_path / "p.toml"
    for layout in LAYOUTS:
        path.write_bytes(original := save("# café grüße\n\n" + layout))
        before = load_policy(path).origin.block
        edit_list(path, "block", "bücher.test", None, remove=False)
        assert load_policy(path).origin.block == (*before, "bücher.test")
        assert is_within(original, path.read_bytes())
        edit_list(path, "block", "bücher.test", None, remove=True)
        assert path.read_bytes() == original


@pytest.mark.parametrize("recipient", [None, "pat@example.org"])
@pytest.mark.parametrize("layout", WITHOUT_THE_LIST)
def test_a_missing_list_is_only_inserted(tmp_path, layout, recipient):
    path = tmp_path / "p.toml"
    for save in SAVED_AS.values():
        path.write_bytes(original := save("# café\n" + layout))
        edit_list(path, "block", "new.test", recipient, remove=False)
        policy = load_policy(path)
        lists = policy.overrides[recipient].lists if recipient else policy.lists
        assert list(lists.block[0].lines) == ["new.test"]
        assert is_within(original, path.read_bytes())


@given(
    st.lists(
        st.tuples(
            st.sampled_from(['"a.test"', "'b.test'", '"""A.test"""']),
            *[st.sampled_from(["", " ", "\n", "\r\n  ", "\n# kept, ]\n"])] * 2,
        ),
        max_size=5,
    )
)
def test_removal_from_any_array(tmp_path_factory, items):
    path = tmp_path_factory.mktemp("edit") / "p.toml"
    text = "origin.block = [" + ",".join(left + item + right for item, left, right in items) + "]"
    path.write_bytes(text.encode())
    edit_list(path, "block", "a.test", None, remove=True)
    edited = path.read_bytes().decode()
    assert tomllib.loads(edited)["origin"]["block"] == ["b.test"] * text.count("b.test")
    assert is_within(edited, text) and edited.count("# kept") == text.count("# kept")


@pytest.mark.parametrize("save", [*SAVED_AS.values(), lambda text: text.encode("cp1252")])
def test_removal_from_a_list_file(tmp_path, save):
    (tmp_path / "p.toml").write_text('origin.block_files = ["list"]')
    rest = "b.test;café\n# grüße\nc.test"
    (tmp_path / "list").write_bytes(save("a.test;first\n" + rest))
    edit_list(tmp_path / "p.toml", "block", "a.test", None, remove=True)
    expected = (
        save(rest).replace(b"e\r\nc", b"e\nc")
        if save is SAVED_AS["mixed line ends"]
        else save(rest)
    )
    assert (tmp_path / "list").read_bytes() == expected


def test_a_stray_byte_in_a_comment_is_named_and_harms_no_value(tmp_path):
    (tmp_path / "p.toml").write_bytes(b"\n# caf\xe9\n" + "origin.block = ['ü.test']".encode())
    policy = load_policy(tmp_path / "p.toml")
    assert policy.origin.block == ("ü.test",)
    assert "p.toml, line 2: a comment is not UTF-8" in warnings(policy)[0]


def test_a_stray_byte_in_a_value_is_a_mistake(tmp_path):
    (tmp_path / "p.toml").write_bytes(b"[[rules]]\nname = 'A'\ntext = '# caf\xe9'\npoints = 1")
    with pytest.raises(PostsiftError, match="line 3: a value is not UTF-8"):
        load_policy(tmp_path / "p.toml")
