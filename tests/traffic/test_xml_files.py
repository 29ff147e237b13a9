"""The copies that SUMO gets of a user's XML files."""

import gzip
from xml.etree import ElementTree
from xml.parsers import expat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import UserError
from orchestrator_traffic.lights.network.inputs import Bundle
from orchestrator_traffic.lights.network.sumocfg import read_config

ROUTES = """<routes>
    <!-- {0} -->
    <trip id="{0}" depart="0" from="west_market" to="school_east"/>
</routes>
"""


def copy_of(folder, content):
    (folder / "a.xml").write_bytes(content)
    Bundle(folder / "copies").write({"additional-files": [folder / "a.xml"]}, {})
    return (folder / "copies/a.xml").read_bytes()


def declared(encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>'


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("Straße", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("Straße", lambda text: text.replace("\n", "\r").encode()),
        ("Straße", lambda text: gzip.compress(text.encode())),
        ("Straße", lambda text: text.encode("utf-16")),
        ("Straße", lambda text: (declared("UTF-8") + text).encode("utf-16")),
        ("Straße", lambda text: (declared("ISO-8859-1") + text).encode("latin-1")),
        ("Łódź", lambda text: (declared("windows-1250") + text).encode("cp1250")),
        ("中山路", lambda text: (declared("GBK") + text).encode("gbk")),
    ],
)
def test_files_read_the_same_however_they_are_saved(tmp_path, name, save):
    assert copy_of(tmp_path, save(ROUTES.format(name))).decode() == ROUTES.format(name)
    (tmp_path / "a.sumocfg").write_bytes(save(f'<configuration>\n<n v="{name}"/></configuration>'))
    assert read_config(tmp_path / "a.sumocfg").files == {"net-file": [tmp_path / name]}


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), max_size=30))
def test_any_name_in_utf8_stays_as_it_is(tmp_path_factory, name):
    root = ElementTree.Element("routes", id=name)
    copy = copy_of(tmp_path_factory.getbasetemp(), ElementTree.tostring(root, "unicode").encode())
    assert ElementTree.fromstring(copy).get("id") == name


def elements(content):
    parser, found = expat.ParserCreate(), []
    parser.StartElementHandler = lambda *element: found.append((parser.CurrentLineNumber, *element))
    parser.Parse(content, True)
    return found


PIECES = [
    *("\n", "\r\n", "<e/>", '<e\n file="x"\n/>', "<e id='a>b' output = 'x'></e\n>"),
    *('<e id="&lt;!--&#10;" dest="&#120;"/>', '<!-- <e file="y"/>\n -->', "<![CDATA[<e>\n]]>"),
    *('<?note <e file="y"/> ?>', "text &amp; more", '<p:e xmlns:p="p" file="x"><e/></p:e>'),
]


@given(st.lists(st.sampled_from(PIECES), max_size=12))
def test_a_copy_has_each_element_on_its_line_and_names_no_output(tmp_path_factory, pieces):
    content, folder = f"<a>{''.join(pieces)}</a>".encode(), tmp_path_factory.getbasetemp()
    copy = copy_of(folder, content)
    assert elements(copy) == [
        (line, tag, {key: "NUL" if value == "x" else value for key, value in attributes.items()})
        for line, tag, attributes in elements(content)
    ]
    assert copy_of(folder, copy) == copy


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><a id="&e10;"/>'.encode(), "has a DOCTYPE"),
        ('<!DOCTYPE a SYSTEM "a.dtd"><a/>'.encode("utf-16"), "has a DOCTYPE"),
        (b'<a>\n<b id="&nbsp;"/></a>', "not well-formed.*line 2"),
        (b"", "not well-formed"),
        ('<a id="Straße"/>'.encode("cp1252"), "line 1, column 11.*save the file as UTF-8"),
        (f"{declared('ANSI')}<a/>".encode(), "ANSI.*Save it as UTF-8"),
        (gzip.compress(b"<a/>")[:-9], "Cannot read"),
        (gzip.compress(b" " * 2_000_001), "over 2 MB"),
    ],
    ids=["entities", "dtd", "undefined", "empty", "undeclared", "unknown", "cut", "large"],
)
def test_a_bad_file_is_refused_as_a_config_and_as_an_input(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr("orchestrator_traffic.lights.network.xml_files.MAX_BYTES", 2_000_000)
    with pytest.raises(UserError, match=message):
        copy_of(tmp_path, content)
    with pytest.raises(UserError, match=message):
        read_config(tmp_path / "a.xml")


def test_a_long_chain_of_includes_meets_the_limit_of_files(tmp_path):
    for number in range(201):
        (tmp_path / f"{number}.xml").write_text(f'<a><include href="{number + 1}.xml"/></a>')
    with pytest.raises(UserError, match="over 200 files"):
        Bundle(tmp_path / "copies").write({"route-files": [tmp_path / "0.xml"]}, {})


def test_a_map_is_refused_with_the_command_that_converts_it(tmp_path):
    with pytest.raises(UserError, match=r"netconvert --osm-files .*a\.xml"):
        copy_of(tmp_path, b'<osm version="0.6"><node id="1" lat="0" lon="0"/></osm>')
