"""CSV as people save it gives the clean file's values, or a message that names the cause."""

import csv as stdlib_csv
import gzip
import io
import lzma
import random
from datetime import date, datetime

import logitfast as lf
import numpy as np
import pyarrow as pa
import pytest
from logitfast.errors import DataError
from logitfast.sources.csv.options import csv
from logitfast.sources.opening import open_reader
from logitfast.sources.reader import Needs

CLEAN = {"y": [1, 0, 1], "x": [1234.5, -0.25, None], "g": ["Zoë", "b, c", "d"]}
TEXT = 'y,x,g\n1,1234.5,Zoë\n0,-0.25,"b, c"\n1,,d\n'
SEMICOLONS = "y;x;g\n1;1234.5;Zoë\n0;-0.25;b, c\n1;;d\n"
LONG = 300_000  # rows of at least four bytes: more than the first look at a file takes in


@pytest.fixture
def read(tmp_path):
    def read(content, columns=("y", "x", "g"), needs=None, batch_bytes=1 << 20, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        reader = open_reader(csv(path, **options) if options else path, Needs(columns, **(needs or {})))
        tables = [batch.table for batch in reader.batches(columns, batch_bytes)]
        return pa.concat_tables([reader.schema(columns).empty_table(), *tables]).to_pydict()

    return read


@pytest.fixture
def column(read):
    def column(cells, sep=",", **options):
        return read(f"y{sep}x\n" + "".join(f"1{sep}{cell}\n" for cell in cells), ["x"], **options)["x"]

    return column


SAVED = {
    "clean": TEXT,
    "gzip": gzip.compress(TEXT.encode()),
    "bom": "\ufeff" + TEXT,
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no final newline": TEXT[:-1],
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "decimal comma": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("1234", "1\u00a0234"),
    "thousands commas": TEXT.replace("1234.5", '"1,234.5"'),
    "exponent": TEXT.replace("1234.5", "1.2345E+03"),
    "typographic minus": TEXT.replace("-", "\u2212"),
    "decomposed accent": TEXT.replace("ë", "e\u0308"),
    "title": "Résumé of y, by x\n,,\n" + TEXT,
    "sep line": "sep=;\n" + SEMICOLONS,
    "code fence": f"```csv\n{TEXT}```\n",
    "empty rows": TEXT.replace("\n0", "\n\n\n0") + ",,\n\n",
    "many empty rows below": TEXT + ",,\r\n" * LONG,
    "nul padding": TEXT.replace("ë", "ë\0\0"),
    "line of spaces": TEXT.replace("\n0", "\n  \n0"),
    "padded": 'y , x, g \n1, 1234.5 , Zoë \n0, -0.25, "b, c"\n1, , d\n',
    "header case": TEXT.replace("y,x,g", "Y,X,G"),
    "trailing separators": TEXT.replace("\n", ",\n"),
    "trailing separators below the header": TEXT.replace("\n", ",\n").replace("g,", "g"),
    "spaces": 'y x g\n1 1234.5 Zoë\n0 -0.25 "b, c"\n1  d\n',
    "aligned": ' y       x       g\n 1  1234.5     Zoë  \n 0   -0.25  "b, c"\n 1      NA       d\n',
    "aligned with an index": '   y       x g\n0  1  1234.5 Zoë\n1  0   -0.25 "b, c"\n2  1     NaN d\n',
    "write.table": '"y" "x" "g"\n"1" 1 1234.5 "Zoë"\n"2" 0 -0.25 "b, c"\n"3" 1 NA "d"\n',
    "write.table with escapes": '"n" "y" "x" "g"\n"1" "5\\"" 1 1234.5 "Zoë"\n"2" "" 0 -0.25 "b, c"\n"3" NA 1 NA "d"\n',
    "line break in the header": TEXT.replace("\n", ",\n").replace("g,\n", 'g,"Any\nnotes?"\n'),
    "row names": 'y,x,g\nu,1,1234.5,Zoë\nv,0,-0.25,"b, c"\nw,1,,d\n',
    "ids and spare separators": 'id,y,x,g\n1,1,1234.5,Zoë,\n2,0,-0.25,"b, c",\n3,1,,d,\n',
    "absent last cells": 'g,y,x,note\nZoë,1,1234.5\n"b, c",0,-0.25,seen\nd,1\n',
    "title with the names": "y x g\n" + TEXT,
    "rule of dashes": TEXT.replace("g\n", "g\n-,----,---\n"),
    "Qualtrics": TEXT.replace("g\n", 'g\nWhy?,"How\nmuch?",Who?\n' + ",".join(['"{""ImportId"":""Q""}"'] * 3) + "\n"),
    "repeated header": TEXT.replace("\n0", "\n\ufeffy,x,g\n0"),
    **{
        f"missing as {text}": TEXT.replace("1,,", f"1,{text},")
        for text in ("NA", " n/a ", "NULL", "#N/A", "#NULL!", ".", "NaN")
    },
}


@pytest.mark.parametrize("kind", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_values(read, kind):
    assert read(SAVED[kind]) == CLEAN


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(read, encoding):
    with pytest.raises(DataError, match=r"data\.csv, line \d.*encoding="):
        read(TEXT.encode(encoding))
    assert read(TEXT.encode(encoding), encoding=encoding) == CLEAN


@pytest.mark.parametrize("before", [0, 2, LONG])
@pytest.mark.parametrize("word", ["pending", "#DIV/0!", "about 3", "0.98-", "\uff11\uff18"])
def test_a_stray_word_among_numbers_is_quoted_with_its_line(column, before, word):
    with pytest.raises(DataError, match=rf"data\.csv, line {before + 2}: '{word}' in column 'x'.*na_values="):
        column(["1"] * before + [word, "2", "3"])


def test_a_row_of_units_is_a_stray_word_or_holds_no_values(read):
    with pytest.raises(DataError, match=r"line 2: 'kg' in column 'x'"):
        read(TEXT.replace("g\n", "g\n,kg,\n"))
    assert read(TEXT.replace("g\n", "g\n-,-,\n")) == {name: [None, *values] for name, values in CLEAN.items()}


def test_a_spreadsheets_serial_dates_stay_numbers(column):
    assert column(["44240", "43831"]) == [44240, 43831]


def test_a_stray_word_can_be_declared_missing_or_a_category(column):
    assert column(["1", "pending", "NA", " -999.0"], na_values=["pending", -999]) == [1, None, None, None]
    assert column(["1"] * LONG + ["3+"], needs={"factors": {"x"}})[-2:] == ["1", "3+"]


@pytest.mark.parametrize("cells", [["$1.50", "$20"], ["5%", "7%"], ["1.5 kg", "2 kg", "3 kg"], ["(3.5)", "2"]])
def test_dressed_numbers_are_never_a_silent_factor(column, cells):
    with pytest.raises(DataError, match=r"line 2: .* is not a number"):
        column(cells)


@pytest.mark.parametrize(
    "cells", [["36 months", "60 months"], ["1st", "2nd"], ["a", "b", "1"], ["yes", "No"], ["None", "Some"]]
)
def test_labels_stay_labels(column, cells):
    assert column(cells) == cells


def test_late_values_fit_the_type(column):
    assert column(["1"] * LONG + ["2.5"])[-1] == 2.5
    assert column(["1"] * LONG + ["2,5"], sep=";")[-1] == 2.5
    assert column([""] * 2 * LONG + ["a"])[-2:] == [None, "a"]


def test_ids_lose_no_digits(column):
    big = 2**53 + 1
    assert column([big, big + 2]) == [big, big + 2]
    assert column([1] * LONG + [big], needs={"factors": {"x"}})[-1] == big
    assert column([10**20, 10**20 + 1], needs={"factors": {"x"}}) == [str(10**20), str(10**20 + 1)]
    assert column(["007", "7"], needs={"factors": {"x"}}) == ["007", "7"]
    assert column(["007", "NA", " 1.50"], needs={"verbatim": {"x"}}) == ["007", "NA", " 1.50"]
    assert column(["7", "-8"], needs={"verbatim": {"x"}}) == [7, -8]


def test_a_mark_that_could_group_thousands_needs_evidence_or_the_option(column, read):
    with pytest.raises(DataError, match=r"line 3: '1\.234' in column 'x'.*decimal="):
        column(["12", "1.234"], sep=";")
    assert column(["1.234"], sep=";", decimal=",") == [1234]
    assert column(["1.234", "0.125"], sep=";") == [1.234, 0.125]
    assert column(["1.234"]) == [1.234]
    assert read("y;x\n0,5;1.234\n", ["y", "x"])["x"] == [1234]
    with pytest.raises(DataError, match=rf"line {LONG + 2}: '1,234'.*decimal="):
        column(["1"] * LONG + ['"1,234"'])


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", '"%B %d, %Y"', "%d-%b-%Y"]
)
@pytest.mark.parametrize("time", ["", " %H:%M:%S", " %I:%M %p"])
def test_the_usual_spellings_of_dates(column, form, time):
    moments = [datetime(2020, 5, 4, 0, 0), datetime(2021, 12, 25, *((12, 30) if time else ()))]
    form = form[:-1] + time + '"' if form.endswith('"') else form + time
    assert column([moment.strftime(form) for moment in moments] + ["NA"]) == [*moments, None]


def test_times_with_a_zone_become_utc(column):
    assert column(["2020-01-01T05:30:00+05:30", "2020-01-01 00:00:00"]) == [datetime(2020, 1, 1)] * 2


def test_an_ambiguous_date_needs_evidence_or_the_option(column):
    with pytest.raises(DataError, match=r"line 2: '03/04/2020'.*date_format="):
        column(["03/04/2020", "05/06/2020"])
    with pytest.raises(DataError, match=r"century.*date_format="):
        column(["25/04/50"])
    assert column(["03/04/2020"], date_format="%d/%m/%Y") == [datetime(2020, 4, 3)]
    assert column(["20200403"], date_format="%Y%m%d") == [datetime(2020, 4, 3)]
    assert column(["03/04/2020"] * LONG + ["04/25/2020"])[0] == datetime(2020, 3, 4)
    assert column(["2020-04-03"], needs={"factors": {"x"}}) == [date(2020, 4, 3)]
    with pytest.raises(DataError, match=r"line 3: '2020-02-31'.*not a date"):
        column(["2020-02-01", "2020-02-31"])


def test_true_and_false_are_booleans(column):
    assert column(["TRUE", "false", "True", ""]) == [True, False, True, None]


def test_na_is_ambiguous_among_codes_and_missing_among_words(column, read):
    with pytest.raises(DataError, match=r"line 3: 'NA' in column 'x'.*na_values="):
        column(["EU", "NA", ""])
    with pytest.raises(DataError, match=r"line 3: 'NA' in column 'x'.*na_values="):
        read('"y","x"\n"1","EU"\n"0","NA"\n', ["x"])
    assert column(["EU", "NA", ""], na_values=[""]) == ["EU", "NA", None]
    assert column(['"EU"', "NA", '"US"']) == ["EU", None, "US"]
    assert column(['"EU"', "NA", '"NA"', '""']) == ["EU", None, "NA", None]
    assert column(["red", "NA", "blue"]) == ["red", None, "blue"]
    assert column(["EU", "NA"], na_values="NA") == ["EU", None]
    assert column(["red", "NA"], na_values=[]) == ["red", "NA"]


def test_new_rows_are_read_as_the_fitted_ones_were(column):
    assert column(["1", "02"], needs={"kinds": {"x": "label"}}) == ["1", "02"]
    with pytest.raises(DataError, match="'a' in column 'x' is not a number"):
        column(["a", "b"], needs={"kinds": {"x": "number"}})


def test_quoted_line_breaks_and_inch_marks_survive_any_cut(column):
    cells = ['"a\nb"', '"say ""hi"""'] * 300
    assert column(cells, batch_bytes=100) == ["a\nb", 'say "hi"'] * 300
    assert column(['5" disk', "tape", "card"]) == ['5" disk', "tape", "card"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT + "0,3", "line 5: '0,3' has 2 cells but the header has 3"),
        ("y,x,g\n1,2,5,a\n0,3,b\n", "line 2: .* has 4 cells"),
        ('y,x,g,"note\n1,2,a,u\n0,3,b,"v\n1,4,a,w\n', "line 1: a quote opens, and text follows"),
        ('y,x,g,"note\n1,2,a,u\n0,3,b,5"\n1,4,a,w\n', "line 1: a quote opens, and makes one cell"),
        ('y,x,g\nno,u,"\n' + "yes,v,a\nno,v,a\n" * 5 + 'no,v\nno,u,"\n', "line 2: a quote opens, and makes one"),
        (TEXT + "0;3;e\n", "line 5: .* separate its cells with ','"),
        ("y  x  g\n1  2  a\n0     b\n", "line 3: .* nothing tells which cell is absent"),
        ("y,x,g,note\n1,1,2,a,\n2,0,3,b,\n", "line 1: the header is one cell short"),
        ("y,x,g,age\nWon?,Where?,Who?,Age\nno,u,a,30\nyes,v,b,41\n", "line 2: 'Age' .* second header"),
        (TEXT + '0,3,"e\n1,4,f\n0,5,"g\n', "line 5: a quote opens, and text follows"),
        (TEXT + '0,3,"e" f\n', "line 5: a quote opens, and text follows"),
        (TEXT + '0,3,"\n1,4,f\n0,5,"\n', "line 5: a quote opens, and makes one cell of the rows"),
        (TEXT + "0,3,#REF!\n", "line 5: '#REF!' in column 'g' is a spreadsheet's error code"),
        (lzma.compress(TEXT.encode()), "compressed with xz"),
        (TEXT + "0,3,5,e\n", "line 5: .* has 4 cells"),
        (TEXT + '0,3,"e\n1,4,f\n', "line 5: a quote opens and is never closed"),
        ("n,y,x,g\nu,1,2,a\nv,0,3,b\nTotal,1,5,\n", "line 4: the row 'Total' looks like a sum"),
        ("y,x,g\n,kg,\n1,2,a\n0,3,b\n", "line 2: 'kg' in column 'x'"),
        ("y,x,x,g\n1,2,3,a\n", "2 columns are named 'x'"),
        ("y,xx,g\n1,2,a\n", "no column 'x'.*did you mean 'xx'"),
        ("", "is empty"),
        (gzip.compress(TEXT.encode())[:-12], "truncated"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(DataError, match=message) as caught:
        read(content)
    assert "data.csv" in str(caught.value)


@pytest.mark.parametrize("level", ["NA", "NULL", "n/a", "#REF!"])
def test_a_fitted_level_is_never_missing(tmp_path, level):
    fit = lf.fit("y ~ g", {"y": [1, 0, 0, 0, 1, 1, 1, 0], "g": [level] * 4 + ["EU"] * 4})
    path = tmp_path / "new.csv"
    path.write_text(f"g\n{level}\nNaN\n")
    np.testing.assert_allclose(fit.predict(path), [0.25, np.nan])


def test_a_spreadsheets_codes_are_no_categories(column):
    assert column(["1", "#NULL!", "2"], needs={"factors": {"x"}}) == [1, None, 2]
    assert column(["a", "#REF!"], na_values="#REF!") == ["a", None]


def test_sas_datetimes(column):
    assert column(["01JAN2020:07:00:00", "25DEC2021:23:59:01.5"]) == [
        datetime(2020, 1, 1, 7),
        datetime(2021, 12, 25, 23, 59, 1, 500_000),
    ]
    with pytest.raises(DataError, match="date_format="):
        column(["01JAN20:07:00:00"])


def test_quotes_may_be_escaped_as_r_and_spark_do(column):
    assert column([r'"say \"hi\", twice"', r'"5\""', '"tape"']) == ['say "hi", twice', '5"', "tape"]
    assert column([r'"C:\"', '"tape"']) == ["C:\\", "tape"]


def test_a_repeated_header_is_no_row_of_labels(read):
    assert read("Y,g\nno,a\nY,g\nyes,b\n", ["y", "g"]) == {"y": ["no", "yes"], "g": ["a", "b"]}


@pytest.mark.parametrize("sep", ",;\t ")
def test_any_cells_written_by_the_csv_module_come_back(read, sep):
    draw = random.Random(sep)
    notes = ["".join(draw.choices('ab",; \t\n\\', k=draw.randrange(1, 8))) for _ in range(300)]
    text = io.StringIO()
    stdlib_csv.writer(text, delimiter=sep).writerows([("y", "g"), *((k, f"<{note}>") for k, note in enumerate(notes))])
    for batch_bytes in 200, 1 << 20:
        got = read(text.getvalue(), ["y", "g"], batch_bytes=batch_bytes)
        assert got == {"y": list(range(300)), "g": [f"<{note}>" for note in notes]}


def test_stray_quotes_lose_no_rows(read):
    draw = random.Random(0)
    for _ in range(60):
        notes = ["tv"] * 30
        for row in draw.sample(range(30), draw.randrange(1, 5)):
            notes[row] = draw.choice(['"best tv', 'tv 55"', '"', ' "tv', '"a" b'])
        text = "y,note\n" + "".join(f"{k},{note}\n" for k, note in enumerate(notes))
        try:
            assert read(text, ["y"], batch_bytes=draw.choice([100, 1 << 20])) == {"y": list(range(30))}
        except DataError as error:
            assert "data.csv, line" in str(error)


@pytest.mark.parametrize(
    ("suffix", "codec"), [("gz", "gzip"), ("bz2", "bz2"), ("zst", "zstd"), ("lz4", "lz4"), ("br", "brotli")]
)
def test_compressed_files_are_found_in_a_folder_and_must_be_whole(tmp_path, suffix, codec):
    def rows():
        return sum(batch.table.num_rows for batch in open_reader(tmp_path, Needs(["y"])).batches(["y"], 1 << 20))

    (tmp_path / "a.csv").write_text(TEXT)
    path = tmp_path / f"b.csv.{suffix}"
    with pa.CompressedOutputStream(str(path), codec) as stream:
        stream.write(TEXT.encode())
    assert rows() == 6
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(DataError, match=path.name):
            rows()


@pytest.mark.parametrize("batch_bytes", [8, 1 << 20])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_row_of_missing_values_keeps_its_place(read, end, batch_bytes):
    for text in "x,z\n1,2\n,\n\n,\n3,\n,\n\n", 'x\n1\n\n""\n3\n\n', 'x,z\n1, "a"\n,\n\n,,\n3\n':
        assert read(text.replace("\n", end), ["x"], batch_bytes=batch_bytes) == {"x": [1, None, None, 3]}


def test_a_header_alone_has_no_rows(read):
    assert read("y,x,g\n") == {"y": [], "x": [], "g": []}


def test_files_are_typed_together(tmp_path):
    (tmp_path / "a.txt").write_text("x,d,g\n1,03/04/2020,\n")
    (tmp_path / "b.csv").write_text("g,d,x\nu,25/04/2020,2.5\n")
    reader = open_reader([csv(tmp_path)], Needs(["x", "d", "g"]))
    table = pa.concat_tables(batch.table for batch in reader.batches(["x", "d", "g"], 1 << 20))
    assert table.to_pydict() == {"x": [1, 2.5], "d": [datetime(2020, 4, 3), datetime(2020, 4, 25)], "g": [None, "u"]}


@pytest.mark.parametrize("option", [{"sep": ";;"}, {"decimal": ";"}, {"encoding": "nope"}, {"date_format": "dd/mm"}])
def test_a_bad_option_is_named(option):
    with pytest.raises(DataError, match=next(iter(option))):
        csv("data.csv", **option)
