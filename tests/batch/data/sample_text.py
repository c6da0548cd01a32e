"""Sample LIBSVM text, and one table in many dialects."""

import gzip
import re

from numpy.testing import assert_array_equal

CLEAN_LIBSVM = "+1 1:0.5 3:-2\n-1 2:1e-3\n10\n2.0 1:7 \n"
CLEAN_CSV = """size,weight,colour,kind
1.5,1200,red,yes
2.25,13000,dark blue,no
-0.5,1400,grün,yes
3.125,950,red,no
"""
CLEAN_X = [[1.5, 1200, 2], [2.25, 13000, 0], [-0.5, 1400, 1], [3.125, 950, 2]]
LINES = CLEAN_CSV.splitlines()
SEMICOLONS = CLEAN_CSV.replace(",", ";")
SPACED = CLEAN_CSV.replace("dark blue", '"dark blue"').replace(",", "   ")
CELLS = [[float(cell) if cell[-1].isdigit() else cell for cell in line.split(",")] for line in LINES]
ROLES_CSV = """who,w,day,east,north,age,sex,x,y
b,1,2024-01-02,10,20,30,f,0.1,1
a,2,2024-01-01T12:00,11,21,,m,0.2,0
b,0.5,2024/01/03,12,22,50,f,0.3,1
"""


def format_lines(variant, head=None):
    return "".join(
        (head if head and not n else variant).format(line, n=n) + "\n" for n, line in enumerate(LINES)
    )


TABLE_VARIANTS = {
    "clean": CLEAN_CSV,
    "byte-order mark": "\ufeff" + CLEAN_CSV,
    "CRLF": CLEAN_CSV.replace("\n", "\r\n"),
    "CR": CLEAN_CSV.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN_CSV.encode()),
    "tabs": CLEAN_CSV.replace(",", "\t"),
    "bars": CLEAN_CSV.replace(",", " | "),
    "white space": SPACED,
    "white space, decimal commas": SPACED.replace(".", ","),
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace("1200", "1.200").replace("13000", "13.000"),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("13000", "13\u00a0000"),
    "thousands commas": CLEAN_CSV.replace("1200", '"1,200"'),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>" ', CLEAN_CSV),
    "title": "Survey of 2024\n\n" + CLEAN_CSV,
    "padded title": "Survey,,,\nYear,2024,,\n,,,\n" + CLEAN_CSV,
    "title that names the target": "Target:,kind\n" + CLEAN_CSV,
    "sep line": "sep=;\n" + SEMICOLONS,
    "names of column groups": "Measured,,Seen,\n" + CLEAN_CSV,
    "empty rows": CLEAN_CSV.replace("yes\n", "yes\n\n,,,\n  \n"),
    "comments": "# made by hand\n" + CLEAN_CSV.replace("yes\n", "yes\n# checked\n"),
    "savetxt header": "# " + CLEAN_CSV,
    "savetxt header, white space": "# " + SPACED,
    "trailing delimiter": format_lines("{},"),
    "trailing delimiter below the header": format_lines("{},", "{}"),
    "row numbers of pandas": format_lines("{n},{}", ",{}"),
    "row names of R": format_lines('"r{n}",{}', "{}"),
    "row numbers at the end": format_lines("{},{n}", "{},"),
    "named row numbers": format_lines("{n},{}", "ID,{}"),
    "letter case": CLEAN_CSV.replace(LINES[0], LINES[0].upper().replace(",", " , ")),
    "decomposed accent": CLEAN_CSV.replace("ü", "u\u0308"),
    "typographic minus": CLEAN_CSV.replace("-", "\u2212"),
    "NUL padding": CLEAN_CSV.replace("red", "red\0\0"),
}


def assert_clean_table(dataset):
    assert_array_equal(dataset.rows.x, CLEAN_X)
    assert [name.lower() for name in dataset.schema.feature_names] == ["size", "weight", "colour"]
    assert dataset.schema.level_names == ((), (), ("dark blue", "grün", "red"))
    assert (dataset.rows.classes, dataset.rows.y.tolist()) == (("no", "yes"), [1, 0, 1, 0])
