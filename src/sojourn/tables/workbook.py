"""Save one sheet of a workbook as CSV text. This file is run as a program: WORKBOOK TARGET [SHEET].

A few kilobytes can describe billions of cells, and calamine ends the process when memory runs out. So it
gets a process of its own, with limits. What is wrong with the choice of sheet goes to standard output.
"""

import csv
import sys

MAX_GIGABYTES = 2  # of memory, and of text


def _save_sheet(path: str, target: str, wanted: str | None = None) -> str | None:
    """Write the sheet named, or else the only visible one that has cells. Returns the fault, if any."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with open(path, "rb") as source:  # given no name, calamine goes by the contents
        book = CalamineWorkbook.from_filelike(source)
    if wanted is None:
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    else:
        names = [name for name in book.sheet_names if name.casefold() == wanted.casefold()]
        if not names:
            return f"no sheet {wanted!r}; the sheets are {', '.join(map(repr, book.sheet_names))}"
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    filled = [sheet for sheet in sheets if sheet.height]
    if len(filled) > 1:
        return f"the sheets are {', '.join(repr(sheet.name) for sheet in filled)}; choose one with --sheet"
    if not filled:
        return "the sheet is empty"
    with open(target, "w", encoding="utf-8", newline="") as text:
        rows = filled[0].iter_rows(preserve_errors=True)
        csv.writer(text, lineterminator="\n").writerows(map(_as_text, row) for row in rows)
    return None


def _as_text(cell: object) -> str:
    """A workbook stores whole numbers as floats. An error, such as #DIV/0!, has its text as `value`."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(getattr(cell, "value", cell)).replace("\r", "")


if __name__ == "__main__":
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for kind in (resource.RLIMIT_DATA, resource.RLIMIT_FSIZE):
            limits = [MAX_GIGABYTES << 30, *resource.getrlimit(kind)]
            lowest = min(limit for limit in limits if limit != resource.RLIM_INFINITY)
            resource.setrlimit(kind, (lowest, lowest))
    sys.stdout.buffer.write((_save_sheet(*sys.argv[1:]) or "").encode(errors="replace"))
