import random

import pytest

from orchestrator import UserError
from orchestrator_circuits.spice.text_files import read_text

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
LINES = [
    *("* amp", "c1 out 0 1µ", ".temp 27 ; °C", "area: 20 µm²", "gain,phm", "50,60°", "* Müller"),
    *("r1 a b 1k", ".param w=2µ l=1µ", "* \u2013 “±5 %” €", "", "1.5µA", "* coding: latin-1"),
]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_short_files_read_as_they_were_written(tmp_path, encoding):
    rng, path = random.Random(0), tmp_path / "amp.cir"
    mixed = ["\r\n".join(rng.choices(LINES, k=rng.randint(2, 6))) for _ in range(100)]
    for text in [*LINES, *(line + "\n" for line in LINES if line), *mixed]:
        path.write_bytes(text.encode(encoding))
        assert read_text(path, 1000) == text


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_one_sign_at_the_end_of_a_large_file_is_seen(tmp_path, encoding):
    text = "+ vth0 = 0.41 k1 = 0.5\n" * 50_000 + "c1 out 0 1µ\n"
    (tmp_path / "models.lib").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "models.lib", 10**7) == text


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), bytes(99)])
def test_a_binary_file_is_refused(tmp_path, data):
    (tmp_path / "amp.cir").write_bytes(data)
    with pytest.raises(UserError, match="not a text file"):
        read_text(tmp_path / "amp.cir", 1000)
