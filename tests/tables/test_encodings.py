"""Text in UTF-8 and in the code pages that spreadsheets save."""

import gzip
import json

import pytest

from fitline.tables.formats.body import HEAD_BYTES
from fitline.tables.storage.reading import read_rows

WORDS = [
    ("cp1251", "Город Москва Казань"),
    ("koi8-r", "Город Москва Казань"),
    ("cp1253", "Πόλη Αθήνα Πάτρα"),
    ("cp1255", "עיר ירושלים חיפה"),
    ("cp1256", "مدينة القاهرة دبي"),
    ("cp874", "เมือง กรุงเทพ เชียงใหม่"),
    ("cp932", "都市 東京 さいたま"),
    ("cp932", "メーカー トヨタ ホンダ"),
    ("euc-jp", "都市 東京 さいたま"),
    ("cp866", "Город Москва Казань"),
    ("gbk", "城市 北京 上海"),
    ("big5", "城市 臺北 高雄"),
    ("cp949", "도시 서울 부산"),
    ("cp1252", "Größe Köln Zürich"),
    ("cp1252", "año Ñuñoa Ávila"),
    ("cp1252", "size m² m³"),
    ("cp932", "都市 東京① さいたま"),
    ("cp1252", "sign ±x “x”"),
]


@pytest.mark.parametrize(("encoding", "words"), WORDS)
def test_a_code_page_is_guessed_and_a_word_shown(upload, encoding, words):
    name, *levels = words.split()
    dataset = upload((f"{name},y\n" + "".join(f"{level},1.5\n" for level in levels * 40)).encode(encoding))
    assert dataset.values[name] == levels * 40
    (warning,) = dataset.result.warnings
    assert "?encoding=" in warning.message
    assert any(word in warning.message for word in words.split() if not word.isascii())


def test_a_wrong_guess_shows_in_its_warning_whose_remedy_mends_it(upload):
    # Each of these signs and the letter after it is one character in Chinese.
    body = "unit,y\nµg,1\n°C,2\n".encode("cp1252") + "µg,1\n°C,2\n".encode("cp1252") * 40
    guessed = upload(body)
    (warning,) = guessed.result.warnings
    assert guessed.values["unit"][0] in warning.message
    assert upload(body, encoding=warning.remedies[0].value).values["unit"][:2] == ["µg", "°C"]


@pytest.mark.parametrize(("encoding", "options"), [("utf-8", {}), ("utf-16", {}), ("cp1252", {"encoding": "cp1252"})])
def test_what_is_no_guess_gets_no_warning(upload, encoding, options):
    assert upload("g,y\nKöln,1\n".encode(encoding), **options).warnings == []


def test_a_guess_is_told_for_json_too(upload):
    assert upload(json.dumps([{"g": "Köln"}], ensure_ascii=False).encode("cp1252")).warnings == ["encoding_guessed"]


@pytest.mark.parametrize("stray", b"\x81\x8d\x8f\x90\x9d")
def test_an_undefined_byte_spoils_only_itself(upload, stray):
    assert upload(b"g,y\nTroms\xf8,1\nx%c,2\n" % stray).values["g"] == ["Tromsø", "x\ufffd"]


@pytest.mark.parametrize(
    ("encoding", "word", "before", "boundary"),
    [
        *(("utf-8", word, n, HEAD_BYTES) for word in ("Köln", "東京都", "😀") for n in (1, 2, 3)),
        ("utf-8", "Köln", 2, 8 * HEAD_BYTES),
        ("cp1252", "Köln", 2, HEAD_BYTES),
        ("cp932", "さいたま", 1, HEAD_BYTES),
        ("cp1251", "Москва", 1, 8 * HEAD_BYTES),
    ],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_first_accent_may_straddle_two_reads(upload, encoding, word, before, boundary, pack):
    n_rows, rest = divmod(boundary - before - len("g,y\n"), 1000)
    body = "g,y\n" + "a" * rest + ("a" * 997 + ",1\n") * n_rows + f"{word},2\n"
    assert read_rows(upload(pack(body.encode(encoding))).path, n_rows, 1)["g"].to_pylist() == [word]
